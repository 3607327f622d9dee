//! Where a PostgreSQL server is and how to reach it: a URL, filled out from the `PG*` variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Verify};
use crate::engine::server::explain;
use crate::error::{Error, Result};

const VARIABLES: [(&str, &str); 14] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("dbname", "PGDATABASE"),
    ("options", "PGOPTIONS"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

pub const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// For messages: no password.
    pub shown: String,
}

impl Address {
    pub fn socket(folder: &Path, port: u16) -> Result<Self> {
        let mut config = Config::new();
        config
            .host_path(folder)
            .port(port)
            .user("isolab")
            .dbname("postgres")
            .ssl_mode(SslMode::Disable);
        Ok(Self {
            config,
            tls: tls::connector(Verify::Nothing, None, None)?,
            shown: "the throwaway server".into(),
        })
    }

    pub fn from_url(url: &str) -> Result<Self> {
        let mut given = parameters(url);
        for (name, variable) in VARIABLES {
            if let Some(value) = std::env::var(variable).ok().filter(|value| !value.is_empty()) {
                given.entry(name.into()).or_insert(value);
            }
        }
        let port = given.entry("port".into()).or_insert("5432".into()).clone();
        let has_socket =
            |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
        let local = given.get("hostaddr").cloned().unwrap_or_else(|| {
            ["/var/run/postgresql", "/tmp"]
                .into_iter()
                .find(has_socket)
                .unwrap_or("localhost")
                .into()
        });
        let shown = format!("{}:{port}", given.entry("host".into()).or_insert(local));

        let [root, certificate, key, passfile, mode] =
            ["sslrootcert", "sslcert", "sslkey", "passfile", "sslmode"]
                .map(|name| given.remove(name));
        let (ssl_mode, verify) = match mode.as_deref().unwrap_or("prefer") {
            "disable" => (SslMode::Disable, Verify::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, Verify::Nothing),
            "require" if root.is_none() => (SslMode::Require, Verify::Nothing),
            "require" | "verify-ca" => (SslMode::Require, Verify::Issuer),
            "verify-full" => (SslMode::Require, Verify::IssuerAndName),
            other => {
                return Err(Error::unknown(
                    "sslmode",
                    other,
                    ["disable", "prefer", "require", "verify-ca", "verify-full"],
                ));
            }
        };
        if let Some(password) = password_from_file(passfile, &given) {
            given.entry("password".into()).or_insert(password);
        }
        let quoted = |(name, value): (&String, &String)| {
            format!("{name}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'"))
        };
        let hosts = given.remove("host").unwrap_or_default();
        let mut config: Config = given
            .iter()
            .map(quoted)
            .join(" ")
            .parse()
            .map_err(|error| Error::new(format!("cannot read the URL: {}", explain(&error))))?;
        hosts.split(',').for_each(|host| _ = config.host(host));
        config.ssl_mode(ssl_mode);
        Ok(Self {
            config,
            tls: tls::connector(
                verify,
                root.as_deref(),
                certificate.as_deref().zip(key.as_deref()),
            )?,
            shown,
        })
    }
}

/// The parts of a libpq URL, which may lack its host or list several.
fn parameters(url: &str) -> BTreeMap<String, String> {
    let rest = url.split_once("://").map_or("", |(_, rest)| rest);
    // People leave `@`, `/` and `?` unescaped in passwords, and none of one may end up as a host.
    let login_end = rest
        .rmatch_indices('@')
        .map(|(at, _)| at)
        .find(|at| !rest[..*at].split_once('?').is_some_and(|(_, query)| query.contains('=')));
    let (login, rest) = login_end.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (hosts, ports): (Vec<&str>, Vec<&str>) = hosts
        .split(',')
        .map(|host| host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, "")))
        .unzip();
    let (hosts, ports) =
        (hosts.iter().map(|host| host.trim_matches(['[', ']'])).join(","), ports.join(","));
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let pairs = parts.into_iter().chain(query.split('&').filter_map(|pair| pair.split_once('=')));
    pairs
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.into(), percent_decode_str(value).decode_utf8_lossy().into()))
        .collect()
}

/// Looks in `~/.pgpass`, whose lines are `host:port:database:user:password` with `*` for any.
fn password_from_file(path: Option<String>, given: &BTreeMap<String, String>) -> Option<String> {
    let path = path.map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".pgpass")))?;
    let user = given.get("user").cloned().or_else(|| std::env::var("USER").ok())?;
    let host =
        given.get("host").filter(|host| !host.starts_with('/')).map_or("localhost", String::as_str);
    let wanted = [host, given.get("port")?, given.get("dbname").unwrap_or(&user), &user];
    let text = std::fs::read(path).ok()?;
    let mut reader = csv::ReaderBuilder::new();
    let mut lines = reader
        .delimiter(b':')
        .has_headers(false)
        .quoting(false)
        .flexible(true)
        .comment(Some(b'#'))
        .from_reader(&text[..])
        .into_records()
        .flatten();
    let line = lines.find(|line| {
        line.len() >= 5
            && line.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted)
    })?;
    Some(line.iter().skip(4).join(":").replace("\\:", ":").replace("\\\\", "\\"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unescaped_password_stays_out_of_the_host() {
        let found = parameters("postgres://ann:p@ss/w?rd@db.example:6432/shop?sslmode=require");
        let get = |name: &str| found[name].as_str();
        assert_eq!(
            [get("user"), get("password"), get("host"), get("port"), get("dbname")],
            ["ann", "p@ss/w?rd", "db.example", "6432", "shop"]
        );
    }

    #[test]
    fn a_socket_folder_may_come_as_a_parameter() {
        let found = parameters("postgres://ann@/shop?host=%2Frun%2Fpg");
        assert_eq!((found["host"].as_str(), found.get("port")), ("/run/pg", None));
    }
}
