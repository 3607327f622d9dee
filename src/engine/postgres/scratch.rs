//! The lab's own corner of a server: a database, or failing that a schema.

use super::address::Address;
use super::connection::Connection;
use crate::engine::server::scratch::{Fate, Leftover, ScratchName};
use crate::error::{Error, Result};
use crate::sql::token::{self, Kind, Token};
use crate::sql::{SqlError, SqlResult, SqlState};

pub enum Scratch {
    /// The whole server is ours.
    Cluster,
    Database(ScratchName),
    Schema {
        name: ScratchName,
        others: Vec<String>,
    },
}

impl Scratch {
    /// Makes it, and points `address` at it. `admin` holds the lease from then on.
    pub async fn create(
        admin: &Connection,
        address: &mut Address,
        only_schema: bool,
    ) -> Result<Self> {
        let name = ScratchName::random();
        take_lease(admin, &name).await?;
        let (what, sql) = if only_schema {
            ("schema", format!("CREATE SCHEMA {name}"))
        } else {
            ("database", format!("CREATE DATABASE {name} TEMPLATE template0"))
        };
        let others = admin.rows("SELECT nspname FROM pg_namespace WHERE nspname NOT IN ('pg_catalog', 'information_schema')").await?;
        if let Err(refusal) = admin.attempt(&sql).await? {
            let error = Error::new(format!(
                "cannot create a scratch {what} at {}: {}",
                address.shown,
                refusal.message()
            ));
            return Err(error.help(match only_schema {
                true => "the role needs: GRANT CREATE ON DATABASE ... TO ...",
                false => "pass --scratch-schema to work in a schema of the URL's database, or give the role CREATEDB",
            }));
        }
        if only_schema {
            return Ok(Self::Schema {
                name,
                others: others.into_iter().flatten().flatten().collect(),
            });
        }
        address.config.dbname(name.as_str());
        Ok(Self::Database(name))
    }

    /// Its name, and the statement that drops it.
    fn removal(&self) -> Option<(&ScratchName, String)> {
        match self {
            Self::Cluster => None,
            Self::Database(name) => {
                Some((name, format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)")))
            }
            Self::Schema { name, .. } => {
                Some((name, format!("DROP SCHEMA IF EXISTS {name} CASCADE")))
            }
        }
    }

    /// After the server has restarted, the lease needs a new holder.
    pub async fn renew_lease(&self, admin: &Address) -> Result<Connection> {
        let holder = Connection::open(admin).await?;
        if let Some((name, _)) = self.removal() {
            take_lease(&holder, name).await?;
        }
        Ok(holder)
    }

    pub async fn remove(&self, admin: &Address) -> Result<()> {
        let Some((name, sql)) = self.removal() else { return Ok(()) };
        let removed = async { Connection::open(admin).await?.rows(&sql).await };
        removed.await.map(drop).map_err(|error| {
            Error::new(format!("{name} is left on the server: {}", error.message()))
        })
    }

    pub async fn clean(admin: &Connection, may_remove: bool) -> Result<Vec<Leftover>> {
        admin.rows("SET lock_timeout = '5s'").await?;
        let mut found = Vec::new();
        for row in admin.rows(include_str!("../../../sql/postgres/leftovers.sql")).await? {
            let [Some(kind), Some(name), Some(is_in_use)] = &row[..] else { continue };
            let scratch = ScratchName::recognise(name).map(|name| match kind.as_str() {
                "database" => Self::Database(name),
                _ => Self::Schema { name, others: Vec::new() },
            });
            let Some((name, sql)) = scratch.as_ref().and_then(Self::removal) else { continue };
            let remove = async {
                Ok(admin.attempt(&sql).await?.err().map(|refusal| refusal.message().to_owned()))
            };
            found.push(Leftover {
                name: name.clone(),
                fate: Fate::decide(is_in_use == "t", may_remove, remove).await?,
            });
        }
        Ok(found)
    }

    /// Where the scenario's unqualified names go.
    pub fn schema(&self) -> &str {
        match self {
            Self::Schema { name, .. } => name.as_str(),
            _ => "public",
        }
    }

    /// Fills in one of the lab's own statements. `{ours}` picks the rows of `pg_namespace n` that are the lab's.
    pub fn fill(&self, sql: &str) -> String {
        let ours = match self {
            Self::Schema { name, .. } => format!("n.nspname = '{name}'"),
            _ => "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'".into(),
        };
        sql.replace("{ours}", &ours).replace("{schema}", self.schema())
    }

    /// In a shared database, refuses SQL that could reach what was there before.
    pub fn vet(&self, sql: &str) -> SqlResult<()> {
        let Self::Schema { others, .. } = self else { return Ok(()) };
        match trespass(&token::lex(sql).unwrap_or_default().tokens, others) {
            Some(what) => Err(SqlError::new(
                SqlState::UNSUPPORTED,
                format!("with --scratch-schema, a scenario may not {what}"),
            )),
            None => Ok(()),
        }
    }
}

/// Every role can see every connection's application name.
async fn take_lease(holder: &Connection, name: &ScratchName) -> Result<()> {
    holder.rows(&format!("SET application_name = '{name}'")).await.map(drop)
}

/// Looks inside strings too, where function bodies and sequence names hide.
fn trespass(tokens: &[Token], others: &[String]) -> Option<String> {
    tokens.iter().enumerate().find_map(|(at, token)| {
        let follows = |words: &[&str]| at > 0 && words.iter().any(|word| tokens[at - 1].is(word));
        let qualifies = tokens.get(at + 1).is_some_and(|next| next.kind == Kind::Period);
        match (&token.kind, token.name()) {
            (_, Some(name)) if qualifies && others.contains(&name) => {
                Some(format!("name the schema {name}"))
            }
            (_, Some(name))
                if name == "search_path" || (follows(&["reset", "discard"]) && name == "all") =>
            {
                Some("change the search path".into())
            }
            (_, Some(name))
                if ["schema", "owned", "database"].contains(&&*name)
                    && follows(&[
                        "create", "drop", "alter", "set", "in", "on", "with", "reassign",
                    ]) =>
            {
                Some(format!("use {}", name.to_uppercase()))
            }
            (
                Kind::SingleQuotedString(text)
                | Kind::EscapedStringLiteral(text)
                | Kind::DollarQuotedString(sqlparser::ast::DollarQuotedString {
                    value: text, ..
                }),
                _,
            ) => trespass(&token::lex(text).unwrap_or_default().tokens, others),
            _ => None,
        }
    })
}
