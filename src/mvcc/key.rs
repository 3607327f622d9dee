//! A row's keys, as its table's indexes and exclusion constraints define them.

use std::hash::Hash;

use crate::digest::digest;
use crate::sql::SqlResult;
use crate::sql::catalog::{Exclusion, Index};
use crate::sql::expr::{Expr, OneRow};
use crate::sql::value::{Locale, Row, Value};

/// For values or rows. Finer than `==`, to which 'a' and 'A' may be one.
pub fn is_same<T: PartialEq + Hash + ?Sized>(a: &T, b: &T) -> bool {
    a == b && digest(&a) == digest(&b)
}

fn key_if(
    condition: &[Expr],
    keys: &[Expr],
    row: &[Value],
    locale: &Locale,
) -> SqlResult<Option<Row>> {
    let at_hand = &mut OneRow::new(row, locale);
    Expr::all_hold(condition, at_hand)?
        .then(|| Expr::eval_all(keys, at_hand).map(Row::from))
        .transpose()
}

impl Index {
    /// `None` for a row that a partial index leaves out.
    pub fn key_of(&self, row: &[Value], locale: &Locale) -> SqlResult<Option<Row>> {
        key_if(&self.condition, &self.keys, row, locale)
    }

    /// Whether only one live row may have this key.
    pub fn must_be_unique(&self, key: &[Value]) -> bool {
        self.unique && (self.nulls_equal || !key.iter().any(Value::is_null))
    }
}

impl Exclusion {
    /// `None` for a row that its condition leaves out.
    pub fn key_of(&self, row: &[Value], locale: &Locale) -> SqlResult<Option<Row>> {
        key_if(&self.condition, &self.keys, row, locale)
    }

    pub fn conflict(&self, ours: &[Value], theirs: &[Value], locale: &Locale) -> SqlResult<bool> {
        Expr::all_hold(&self.tests, &mut OneRow::new(&[ours, theirs].concat(), locale))
    }
}
