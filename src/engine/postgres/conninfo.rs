//! libpq's connection options, from where libpq takes them: the URL, then a service, then the environment.
//!
//! One that asks for security or names a server is honoured or refused. None is ignored.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use itertools::Itertools;
use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};

enum Use {
    Honoured,
    /// It changes nothing that the lab does.
    Idle,
    /// The driver cannot do what other values ask for.
    Only(&'static [&'static str]),
}

use Use::{Honoured, Idle, Only};

/// Each with its environment variable.
const OPTIONS: &[(&str, &str, Use)] = &[
    ("host", "PGHOST", Honoured),
    ("hostaddr", "PGHOSTADDR", Honoured),
    ("port", "PGPORT", Honoured),
    ("user", "PGUSER", Honoured),
    ("password", "PGPASSWORD", Honoured),
    ("passfile", "PGPASSFILE", Honoured),
    ("dbname", "PGDATABASE", Honoured),
    ("options", "PGOPTIONS", Honoured),
    ("application_name", "", Honoured),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Honoured),
    ("tcp_user_timeout", "", Honoured),
    ("keepalives", "", Honoured),
    ("keepalives_idle", "", Honoured),
    ("keepalives_interval", "", Honoured),
    ("keepalives_count", "", Honoured),
    ("keepalives_retries", "", Honoured),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", Honoured),
    ("channel_binding", "PGCHANNELBINDING", Honoured),
    ("sslmode", "PGSSLMODE", Honoured),
    ("requiressl", "PGREQUIRESSL", Honoured),
    ("sslnegotiation", "PGSSLNEGOTIATION", Honoured),
    ("sslrootcert", "PGSSLROOTCERT", Honoured),
    ("sslcert", "PGSSLCERT", Honoured),
    ("sslkey", "PGSSLKEY", Honoured),
    ("sslsni", "PGSSLSNI", Honoured),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", Honoured),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", Honoured),
    ("sslcertmode", "PGSSLCERTMODE", Only(&["allow"])),
    ("gssencmode", "PGGSSENCMODE", Only(&["disable", "prefer"])),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", Only(&["3.0"])),
    ("replication", "", Only(&["0", "false", "off", "no"])),
    ("require_auth", "PGREQUIREAUTH", Only(&[])),
    ("requirepeer", "PGREQUIREPEER", Only(&[])),
    ("sslcrl", "PGSSLCRL", Only(&[])),
    ("sslcrldir", "PGSSLCRLDIR", Only(&[])),
    ("sslpassword", "", Only(&[])),
    // All of a run's connections must reach one server, and the first that fits is a fair draw.
    ("load_balance_hosts", "", Idle),
    ("client_encoding", "", Idle),
    ("fallback_application_name", "", Idle),
    ("max_protocol_version", "", Idle),
    ("sslcompression", "", Idle),
    ("krbsrvname", "", Idle),
    ("gsslib", "", Idle),
    ("gssdelegation", "", Idle),
];

/// Only what is to be honoured.
pub type Options = BTreeMap<String, String>;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The path of a file below the home folder, if it is there.
pub fn at_home(name: &str) -> Option<String> {
    let path = std::env::home_dir()?.join(name);
    path.exists().then(|| path.display().to_string())
}

pub fn read(url: &str) -> Result<Options> {
    let mut in_url = of_url(url);
    let service = in_url.remove("service").or_else(|| variable("PGSERVICE"));
    let in_service = service.map(|name| of_service(&name)).transpose()?.unwrap_or_default();
    let in_environment =
        OPTIONS.iter().filter_map(|(name, own, _)| Some((name.to_string(), variable(own)?)));
    let mut given = Options::new();
    // Each wins over those before it.
    for mut source in [in_environment.collect(), in_service, in_url] {
        if source.remove("requiressl").is_some_and(|value| value.starts_with('1')) {
            source.entry("sslmode".into()).or_insert("require".into());
        }
        given.extend(source);
    }
    let mut honoured = Options::new();
    for (name, value) in given {
        match OPTIONS.iter().find(|option| option.0 == name) {
            None => {
                return Err(Error::unknown(
                    "connection option",
                    &name,
                    OPTIONS.iter().map(|option| option.0),
                ));
            }
            Some((_, _, Honoured)) => _ = honoured.insert(name, value),
            Some((_, own, Only(values))) if !values.contains(&&*value) => {
                let or_variable =
                    if own.is_empty() { String::new() } else { format!(" (or {own})") };
                return Err(Error::new(format!(
                    "the lab cannot do what {name}{or_variable} asks for, so it does not connect"
                )));
            }
            Some(_) => {}
        }
    }
    Ok(honoured)
}

/// The parts of a libpq URL, which may lack its host or list several.
fn of_url(url: &str) -> BTreeMap<String, String> {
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
        .map(|pair| if pair == ("ssl", "true") { ("sslmode", "require") } else { pair })
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.into(), percent_decode_str(value).decode_utf8_lossy().into()))
        .collect()
}

/// A section of the user's service file, or else of the system's.
fn of_service(name: &str) -> Result<Options> {
    let own = variable("PGSERVICEFILE").or_else(|| at_home(".pg_service.conf"));
    // Where the system's file lies is chosen when libpq is built. These are Debian's and Red Hat's.
    let folders = variable("PGSYSCONFDIR").map_or(
        vec!["/etc/postgresql-common".into(), "/etc/sysconfig/pgsql".into(), "/etc".into()],
        |folder| vec![folder],
    );
    let system = folders
        .into_iter()
        .map(|folder| format!("{folder}/pg_service.conf"))
        .filter(|path| PathBuf::from(path).exists());
    for path in own.into_iter().chain(system) {
        let text = std::fs::read_to_string(&path)
            .map_err(|error| Error::new(format!("cannot read {path}: {error}")))?;
        let mut lines = text
            .lines()
            .map(str::trim)
            .zip(1..)
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
        if lines.any(|(line, _)| line.starts_with(&format!("[{name}]"))) {
            let option = |(line, number): (&str, u32)| match line
                .split_once('=')
                .filter(|_| !line.starts_with("ldap"))
            {
                Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
                None => Err(Error::new(format!("{path}, line {number}: expected name=value"))),
            };
            let options: Vec<_> =
                lines.take_while(|(line, _)| !line.starts_with('[')).map(option).try_collect()?;
            // The first of a name counts.
            return Ok(options.into_iter().rev().collect());
        }
    }
    Err(Error::new(format!("no service file defines the service `{name}`"))
        .help("PGSERVICEFILE or PGSYSCONFDIR can say where it is"))
}

/// `~/.pgpass`, whose lines are `host:port:database:user:password` with `*` for any.
#[derive(Default)]
pub struct Passwords {
    lines: Vec<Vec<String>>,
    /// Why the file is not used.
    pub warning: Option<String>,
}

impl Passwords {
    pub fn read(path: Option<String>) -> Self {
        let Some(path) = path.or_else(|| at_home(".pgpass")) else { return Self::default() };
        if std::fs::metadata(&path).is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
            let warning = format!(
                "as in libpq, {path} is not used while others have access to it; run chmod 600 on it"
            );
            return Self { lines: Vec::new(), warning: Some(warning) };
        }
        let text = std::fs::read(path).unwrap_or_default();
        Self { lines: String::from_utf8_lossy(&text).lines().map(fields).collect(), warning: None }
    }

    /// For a host, a port, a database and a user.
    pub fn find(&self, wanted: [&str; 4]) -> Option<&String> {
        let fits = |line: &&Vec<String>| {
            line.len() >= 5
                && line.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted)
        };
        self.lines.iter().find(fits).map(|line| &line[4])
    }
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unescaped_password_stays_out_of_the_host() {
        let found = of_url("postgres://ann:p@ss/w?rd@db.example:6432/shop?sslmode=require");
        let get = |name: &str| found[name].as_str();
        assert_eq!(
            [get("user"), get("password"), get("host"), get("port"), get("dbname")],
            ["ann", "p@ss/w?rd", "db.example", "6432", "shop"]
        );
    }

    #[test]
    fn a_socket_folder_may_come_as_a_parameter() {
        let found = of_url("postgres://ann@/shop?host=%2Frun%2Fpg");
        assert_eq!((found["host"].as_str(), found.get("port")), ("/run/pg", None));
    }

    #[test]
    fn a_backslash_takes_the_colon_out_of_a_password_files_field() {
        assert_eq!(fields(r"\:\:1:5432:*:ann:a\:b\\:"), ["::1", "5432", "*", "ann", r"a:b\", ""]);
    }
}
