//! The lab's own corner of a server: a database, or failing that a schema.

use super::address::Address;
use super::connection::Connection;
use crate::engine::server::scratch_name;
use crate::error::{Error, Result};
use crate::sql::token::{self, Kind, Token};
use crate::sql::{SqlError, SqlResult, SqlState};

pub enum Scratch {
    /// The whole server is ours.
    Cluster,
    Database(String),
    Schema {
        name: String,
        others: Vec<String>,
    },
}

impl Scratch {
    /// Makes it, and points `address` at it.
    pub async fn create(
        admin: &Connection,
        address: &mut Address,
        only_schema: bool,
    ) -> Result<Self> {
        let name = scratch_name();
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
        address.config.dbname(&name);
        Ok(Self::Database(name))
    }

    pub async fn remove(&self, admin: &Address) -> Result<()> {
        let (name, sql) = match self {
            Self::Cluster => return Ok(()),
            Self::Database(name) => (name, format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)")),
            Self::Schema { name, .. } => (name, format!("DROP SCHEMA IF EXISTS {name} CASCADE")),
        };
        let removed = async { Connection::open(admin).await?.rows(&sql).await };
        removed.await.map(drop).map_err(|error| {
            Error::new(format!("{name} is left on the server: {}", error.message()))
        })
    }

    /// Where the scenario's unqualified names go.
    pub fn schema(&self) -> &str {
        match self {
            Self::Schema { name, .. } => name,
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
