//! PL/pgSQL's names for errors.

use crate::sql::{Cause, SqlError, SqlResult, SqlState};

const NAMED: [(&str, &str); 27] = [
    ("feature_not_supported", "0A000"),
    ("case_not_found", "20000"),
    ("cardinality_violation", "21000"),
    ("data_exception", "22000"),
    ("string_data_right_truncation", "22001"),
    ("numeric_value_out_of_range", "22003"),
    ("null_value_not_allowed", "22004"),
    ("division_by_zero", "22012"),
    ("invalid_parameter_value", "22023"),
    ("invalid_text_representation", "22P02"),
    ("integrity_constraint_violation", "23000"),
    ("restrict_violation", "23001"),
    ("not_null_violation", "23502"),
    ("foreign_key_violation", "23503"),
    ("unique_violation", "23505"),
    ("check_violation", "23514"),
    ("exclusion_violation", "23P01"),
    ("transaction_rollback", "40000"),
    ("serialization_failure", "40001"),
    ("deadlock_detected", "40P01"),
    ("object_not_in_prerequisite_state", "55000"),
    ("lock_not_available", "55P03"),
    ("query_canceled", "57014"),
    ("raise_exception", "P0001"),
    ("no_data_found", "P0002"),
    ("too_many_rows", "P0003"),
    ("assert_failure", "P0004"),
];

/// Of a condition's name, or of a code itself.
pub fn code_of(condition: &str) -> SqlResult<SqlState> {
    match NAMED.iter().find(|(name, _)| *name == condition) {
        Some((_, code)) => Ok(SqlState::parse(code)),
        None if condition.len() == 5 && !condition.contains(char::is_lowercase) => {
            Ok(SqlState::parse(condition))
        }
        None => Err(SqlError::unsupported(format!("the condition {condition}"))),
    }
}

/// A code that ends in 000 stands for its class. No handler may hide what the engine cannot do.
pub fn catches(condition: &str, error: &SqlError) -> bool {
    let code = error.code.as_str();
    let fits = |wanted: SqlState| {
        code.starts_with(wanted.as_str().strip_suffix("000").unwrap_or(wanted.as_str()))
    };
    // A function, a name or a conversion that mvcc does not know may be one that PostgreSQL has.
    let may_be_ours = error.cause == Cause::Mistake
        && ["42883", "42703", "42601", "42804", "42846", "42725"].contains(&code);
    !error.is_beyond_mvcc()
        && !may_be_ours
        && if condition == "others" {
            !["57014", "P0004"].contains(&code)
        } else {
            code_of(condition).is_ok_and(fits)
        }
}
