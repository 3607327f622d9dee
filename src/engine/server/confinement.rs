//! Keeping a scenario inside the lab's scratch space, on a server that holds someone's data.
//!
//! There are two guards. Every statement of the file is checked before the first one runs. And
//! where the server lets the lab make one, the scenario runs as a temporary role that has nothing
//! but the scratch space. Only with that role may it use SQL whose text cannot be checked.

use crate::engine::{Origin, Request, Setup, SetupFailure};
use crate::error::{Error, Result};
use crate::sql::token::Token;
use crate::sql::{SqlError, SqlState};

pub const WAY_OUT: &str = "on a server given by URL, a scenario is kept inside the lab's scratch space. \
    A throwaway server has no such limit: give --engine just the server's name. Or pass --unconfined, \
    and the scenario can harm all that the URL's role can";

/// The statements of the setup to pass over, or the first that has a `violation` and that cannot
/// be done without. That function is told whether a statement is the setup's.
pub fn vet(setup: &Setup, violation: impl Fn(&Request, bool) -> Option<String>) -> Vetting {
    let mut skipped = Vec::new();
    for (at, request) in setup.requests().enumerate() {
        match violation(request, at < setup.statements.len()) {
            None => {}
            Some(_) if request.origin == Origin::Optional => skipped.push(at),
            Some(what) => {
                let error =
                    SqlError::new(SqlState::UNSUPPORTED, format!("here a scenario may not {what}"));
                return Err(SetupFailure(at, SqlError { hint: Some(WAY_OUT), ..error }));
            }
        }
    }
    Ok(skipped)
}

pub type Vetting = std::result::Result<Vec<usize>, SetupFailure>;

pub const DYNAMIC_SQL: &str =
    "run SQL that is put together as it runs, since that cannot be checked";

pub const UNREADABLE: &str = "hold SQL that the lab cannot split into words";

/// The first words of a statement, for a message.
pub fn opening(tokens: &[Token], words: usize) -> String {
    let words: Vec<&str> = tokens.iter().map_while(Token::word).take(words).collect();
    format!("use {}", words.join(" ").to_uppercase())
}

/// It has every kind of character that a server's policy may ask for, and none that needs quoting.
pub fn password() -> Result<String> {
    let mut bytes = [0; 20];
    getrandom::fill(&mut bytes).map_err(Error::new)?;
    Ok(format!("{}-aZ9", hex::encode(bytes)))
}
