//! The lab's own corner of a server: a database, or failing that a schema.

use super::address::Address;
use super::connection::Connection;
use super::role;
use crate::engine::server::scratch::{Fate, Leftover, ScratchName};
use crate::error::{Error, Result};

pub enum Scratch {
    /// The whole server is ours.
    Cluster,
    Database(ScratchName),
    Schema(ScratchName),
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
            return Ok(Self::Schema(name));
        }
        address.config.dbname(name.as_str());
        Ok(Self::Database(name))
    }

    pub fn name(&self) -> Option<&ScratchName> {
        match self {
            Self::Cluster => None,
            Self::Database(name) | Self::Schema(name) => Some(name),
        }
    }

    /// Drops it, and then its roles. Gives the server's refusal, if any.
    async fn drop_with(&self, admin: &Connection) -> Result<Option<String>> {
        let (name, sql) = match self {
            Self::Cluster => return Ok(None),
            Self::Database(name) => (name, format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)")),
            Self::Schema(name) => (name, format!("DROP SCHEMA IF EXISTS {name} CASCADE")),
        };
        if let Self::Schema(_) = self {
            admin
                .attempt(&self.fill(include_str!("../../../sql/postgres/end_sessions.sql")))
                .await?
                .ok();
        }
        for sql in [sql, role::removal(&role::is_of(name))] {
            if let Err(refusal) = admin.attempt(&sql).await? {
                return Ok(Some(refusal.message().to_owned()));
            }
        }
        Ok(None)
    }

    /// After the server has restarted, the lease needs a new holder.
    pub async fn renew_lease(&self, admin: &Address) -> Result<Connection> {
        let holder = Connection::open(admin).await?;
        if let Some(name) = self.name() {
            take_lease(&holder, name).await?;
        }
        Ok(holder)
    }

    pub async fn remove(&self, admin: &Address) -> Result<()> {
        let Some(name) = self.name() else { return Ok(()) };
        let removed = async { self.drop_with(&Connection::open(admin).await?).await };
        let trouble = removed.await.unwrap_or_else(|error| Some(error.message().to_owned()));
        trouble.map_or(Ok(()), |trouble| {
            Err(Error::new(format!("{name} is left on the server: {trouble}")))
        })
    }

    pub async fn clean(admin: &Connection, may_remove: bool) -> Result<Vec<Leftover>> {
        admin.rows("SET lock_timeout = '5s'").await?;
        let mut found = Vec::new();
        for row in admin.rows(include_str!("../../../sql/postgres/leftovers.sql")).await? {
            let [Some(kind), Some(name), Some(is_in_use)] = &row[..] else { continue };
            let Some(name) = ScratchName::recognise(name) else { continue };
            // Where only roles are left, dropping the schema finds none, and goes on to them.
            let scratch = if kind == "database" {
                Self::Database(name.clone())
            } else {
                Self::Schema(name.clone())
            };
            found.push(Leftover {
                name,
                fate: Fate::decide(is_in_use == "t", may_remove, scratch.drop_with(admin)).await?,
            });
        }
        Ok(found)
    }

    /// Where the scenario's unqualified names go.
    pub fn schema(&self) -> &str {
        match self {
            Self::Schema(name) => name.as_str(),
            _ => "public",
        }
    }

    /// Empties it, and gives it to `owner`.
    pub fn wiping(&self, owner: Option<&ScratchName>) -> String {
        let roles = match self.name() {
            Some(name) => format!("{} AND r.rolname <> '{name}'", role::is_of(name)),
            None => "r.rolname !~ '^pg_' AND r.rolname <> current_user".into(),
        };
        let owner = owner.map_or("current_user", ScratchName::as_str);
        let wipe = self.fill(include_str!("../../../sql/postgres/wipe.sql"));
        let as_usual = if matches!(self, Self::Schema(_)) {
            ""
        } else {
            "; GRANT USAGE ON SCHEMA public TO PUBLIC"
        };
        format!(
            "{wipe}{}CREATE SCHEMA {} AUTHORIZATION {owner}{as_usual}",
            role::removal(&roles),
            self.schema()
        )
    }

    /// Fills in one of the lab's own statements. `{ours}` picks the rows of `pg_namespace n` that are the lab's.
    pub fn fill(&self, sql: &str) -> String {
        let ours = match self {
            Self::Schema(name) => format!("n.nspname = '{name}'"),
            _ => "n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'".into(),
        };
        sql.replace("{ours}", &ours).replace("{schema}", self.schema())
    }
}

/// Every role can see every connection's application name.
async fn take_lease(holder: &Connection, name: &ScratchName) -> Result<()> {
    holder.rows(&format!("SET application_name = '{name}'")).await.map(drop)
}
