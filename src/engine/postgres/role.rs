//! The temporary role that a scenario runs as, and the roles that its setup asks for.
//!
//! Each carries the scratch space's name as its comment, by which it is found and dropped.

use super::address::Address;
use super::connection::Connection;
use super::scratch::Scratch;
use crate::engine::server::confinement;
use crate::engine::server::scratch::ScratchName;
use crate::error::Result;
use crate::sql::token::quote_name;

fn creation(role: &str, options: &str, scratch: &ScratchName) -> String {
    format!(
        "CREATE ROLE {role} {options}; COMMENT ON ROLE {role} IS '{scratch}'; GRANT {role} TO current_user"
    )
}

/// Gives the address at which to log in as the role, if the server lets it be made and used.
///
/// It logs in by itself, since a `SET ROLE` could be undone by the scenario.
pub async fn create(
    admin: &Connection,
    scratch: &Scratch,
    address: &Address,
) -> Result<Option<Address>> {
    let Some(name) = scratch.name() else { return Ok(None) };
    let password = confinement::password()?;
    let mut sql = creation(name.as_str(), &format!("LOGIN PASSWORD '{password}'"), name);
    if let Scratch::Database(_) = scratch {
        sql += &format!("; GRANT ALL ON DATABASE {name} TO {name}");
    }
    if admin.attempt(&sql).await?.is_err() {
        return Ok(None);
    }
    // Only a superuser can pass this on. Before version 15, it can only be made the role's default.
    if admin.attempt(&format!("GRANT SET ON PARAMETER deadlock_timeout TO {name}")).await?.is_err()
    {
        let quick = super::QUICK_DEADLOCK_CHECK.as_millis();
        admin.attempt(&format!("ALTER ROLE {name} SET deadlock_timeout = {quick}")).await?.ok();
    }
    // These reach no further than the scenario's own tables, and the URL's role would have had them.
    let bypasses = "SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = current_user";
    if admin.value(bypasses).await? == "t" {
        admin.attempt(&format!("ALTER ROLE {name} BYPASSRLS")).await?.ok();
    }
    admin
        .attempt(&format!("GRANT SET ON PARAMETER session_replication_role TO {name}"))
        .await?
        .ok();
    let mut as_role = address.clone();
    as_role.config.user(name.as_str()).password(password);
    // The server's rules for logging in, or a pooler's, may know only certain names.
    Ok(Connection::open(&as_role).await.is_ok().then_some(as_role))
}

/// `member` is the temporary role, which may then SET ROLE to the new one.
pub fn for_the_setup(
    role: &str,
    scratch: &ScratchName,
    schema: &str,
    member: Option<&ScratchName>,
) -> String {
    let role = quote_name(role);
    creation(&role, "NOLOGIN", scratch)
        + &format!("; GRANT USAGE ON SCHEMA {schema} TO {role}")
        + &member.map_or(String::new(), |member| format!("; GRANT {role} TO {member}"))
}

/// Drops the roles that fit a condition on `pg_roles r`.
pub fn removal(condition: &str) -> String {
    include_str!("../../../sql/postgres/drop_roles.sql").replace("{condition}", condition)
}

pub fn is_of(scratch: &ScratchName) -> String {
    format!("shobj_description(r.oid, 'pg_authid') = '{scratch}'")
}
