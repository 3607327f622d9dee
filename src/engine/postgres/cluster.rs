//! A throwaway PostgreSQL server, and on demand a streaming standby of it.

use std::path::PathBuf;
use std::process::Command;

use nix::sys::signal::Signal;

use super::address::Address;
use super::connection::Connection;
use crate::engine::server::process::{Folder, Process, find_programs};
use crate::error::{Error, Result};

const USUAL_PLACES: [&str; 6] = [
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/local/pgsql/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
];

/// Nothing here needs to survive a crash, and autovacuum's statistics would change plans mid-run.
const SETTINGS: [&str; 6] = [
    "listen_addresses=",
    "fsync=off",
    "autovacuum=off",
    "shared_buffers=32MB",
    "hot_standby_feedback=on",
    "max_standby_streaming_delay=-1",
];

/// With no TCP, a port only names a socket in the folder.
const PRIMARY_PORT: u16 = 5432;
const STANDBY_PORT: u16 = 5433;

pub struct Cluster {
    // Dropped in this order: the servers go before their folder.
    servers: Vec<Process>,
    folder: Folder,
    programs: PathBuf,
}

impl Cluster {
    pub async fn start() -> Result<(Self, Address)> {
        let folders = find_programs("initdb", &USUAL_PLACES)
            .filter_map(|initdb| Some(initdb.canonicalize().ok()?.parent()?.to_owned()));
        let programs = { folders }.find(|folder| folder.join("postgres").exists()).ok_or_else(|| {
            Error::new("PostgreSQL's server programs are not installed").help("install them, put initdb on PATH, or name a server: --engine postgres://user@host/database")
        })?;
        let mut cluster =
            Self { servers: Vec::new(), folder: Folder::new(&["postgres", "nobody"])?, programs };
        let initialise = [
            "-D",
            "primary",
            "-U",
            "isolab",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
            "--no-locale",
        ];
        cluster.folder.run(cluster.program("initdb").args(initialise)).await?;
        let address = cluster.serve("primary", PRIMARY_PORT).await?;
        Ok((cluster, address))
    }

    pub async fn start_standby(&mut self) -> Result<Address> {
        let copy = [
            "-D",
            "standby",
            "-U",
            "isolab",
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
            "-p",
            &PRIMARY_PORT.to_string(),
        ];
        self.folder
            .run(self.program("pg_basebackup").args(copy).arg("-h").arg(self.folder.path()))
            .await?;
        self.serve("standby", STANDBY_PORT).await
    }

    fn program(&self, name: &str) -> Command {
        Command::new(self.programs.join(name))
    }

    async fn serve(&mut self, data: &str, port: u16) -> Result<Address> {
        let mut command = self.program("postgres");
        command
            .args(["-D", data, "-p", &port.to_string(), "-k"])
            .arg(self.folder.path())
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        // SIGQUIT is the quickest way down that still frees shared memory.
        let mut server = self.folder.spawn(&mut command, Signal::SIGQUIT)?;
        let address = Address::socket(self.folder.path(), port)?;
        server.await_ready(async || Connection::open(&address).await.ok()).await?;
        self.servers.insert(0, server);
        Ok(address)
    }
}
