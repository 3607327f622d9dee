//! What all JSON reports share. Each kind of result has its own structs, in a `json` module beside
//! its text. Their fields are only ever added to.

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::check::Validity;
use crate::engine::{TableInfo, TextRow};

const FORMAT: u32 = 1;

/// An object whose keys keep their order.
pub type Object<K, V> = IndexMap<K, V>;

/// A whole document: the format's version, then the fields of `body`.
pub fn document(body: impl Serialize) -> String {
    #[derive(Serialize)]
    struct Document<T> {
        format: u32,
        #[serde(flatten)]
        body: T,
    }
    serde_json::to_string_pretty(&Document { format: FORMAT, body }).expect("every key is a string")
        + "\n"
}

/// Each table's rows, under its name.
pub fn tables<'a>(
    tables: &'a [TableInfo],
    rows: &'a [Vec<TextRow>],
) -> Object<&'a str, &'a [TextRow]> {
    tables.iter().zip(rows).map(|(table, rows)| (&*table.name, &**rows)).collect()
}

/// `true`, `false` or `"unknown"`, as Elle has it.
impl Serialize for Validity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Unknown => serializer.serialize_str("unknown"),
            known => serializer.serialize_bool(*known == Self::Valid),
        }
    }
}

impl Serialize for crate::sql::SqlState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
