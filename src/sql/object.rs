//! What a statement of a schema is about, told from its tokens in any engine's dialect.
//!
//! Dumps are full of statements that no parser here knows. This much is enough to sort them.

use super::token::{self, Kind, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    View,
    Sequence,
    Index,
    Trigger,
    Rule,
    Policy,
    Statistics,
    Routine,
    Type,
    Extension,
    Schema,
    Database,
    /// It belongs to the server, or is of no concern to any query: a role, a publication.
    Administrative,
    Other,
}

const KINDS: [(&str, ObjectKind); 14] = [
    ("table", ObjectKind::Table),
    ("view", ObjectKind::View),
    ("sequence", ObjectKind::Sequence),
    ("index", ObjectKind::Index),
    ("trigger", ObjectKind::Trigger),
    ("rule", ObjectKind::Rule),
    ("policy", ObjectKind::Policy),
    ("statistics", ObjectKind::Statistics),
    ("function procedure routine aggregate", ObjectKind::Routine),
    ("type domain", ObjectKind::Type),
    ("extension", ObjectKind::Extension),
    ("schema", ObjectKind::Schema),
    ("database", ObjectKind::Database),
    (
        "role user publication subscription event language tablespace privileges large",
        ObjectKind::Administrative,
    ),
];

/// What a CREATE, ALTER or DROP names.
#[derive(Clone, Debug)]
pub struct Object {
    pub kind: ObjectKind,
    pub name: Name,
    /// The table of an index, a trigger or the like.
    pub table: Option<Name>,
    /// Where the tokens after its name begin.
    pub rest: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Name {
    pub schema: Option<String>,
    pub name: String,
}

impl Name {
    /// The name that `tokens` start with, after any `IF EXISTS` or `ONLY`, and how many it took.
    pub fn at(tokens: &[Token]) -> Option<(Self, usize)> {
        let skipped =
            tokens.iter().take_while(|word| word.is_any("if not exists only concurrently")).count();
        // SQLite takes a string for a name.
        let part = Token::name_or_text;
        match &tokens[skipped..] {
            [schema, dot, name, ..] if dot.kind == Kind::Period => {
                Some((Self { schema: schema.name(), name: part(name)? }, skipped + 3))
            }
            [name, ..] => Some((Self { schema: None, name: part(name)? }, skipped + 1)),
            [] => None,
        }
    }

    /// The names that follow this word.
    pub fn after<'t>(
        tokens: &'t [Token],
        word: &'t str,
    ) -> impl Iterator<Item = (Self, &'t [Token])> {
        (0..tokens.len()).filter(move |at| tokens[*at].is(word)).filter_map(|at| {
            let start = at + 1 + usize::from(tokens.get(at + 1)?.kind == Kind::LParen);
            Self::at(&tokens[start..]).map(|(name, taken)| (name, &tokens[start + taken..]))
        })
    }

    /// As PostgreSQL shows it with the usual search path.
    pub fn shown(&self) -> String {
        match self.schema.as_deref() {
            None | Some("public" | "pg_catalog") => self.name.clone(),
            Some(schema) => format!("{schema}.{}", self.name),
        }
    }
}

impl Object {
    pub fn of(tokens: &[Token]) -> Option<Self> {
        if !tokens.first()?.is_any("create alter drop refresh") {
            return None;
        }
        let kind_of = |(at, token): (usize, &Token)| {
            Some((at, KINDS.iter().find(|(words, _)| token.is_any(words))?.1))
        };
        // MySQL has the most words in between: `CREATE OR REPLACE ALGORITHM = MERGE SQL SECURITY INVOKER VIEW`.
        let qualifiers = tokens
            .iter()
            .take(12)
            .take_while(|token| !token.is_any("operator cast text collation server"));
        let Some((at, kind)) = qualifiers.enumerate().find_map(kind_of) else {
            return Some(Self {
                kind: ObjectKind::Other,
                name: Name::default(),
                table: None,
                rest: 1,
            });
        };
        let is_unnamed = tokens.get(at + 1).is_some_and(|next| next.is("on"));
        let (name, taken) = Name::at(&tokens[at + 1..]).filter(|_| !is_unnamed).unwrap_or_default();
        let link = match kind {
            ObjectKind::Rule if tokens[0].is("create") => Some("to"),
            ObjectKind::Statistics => Some("from"),
            ObjectKind::Index | ObjectKind::Trigger | ObjectKind::Policy | ObjectKind::Rule => {
                Some("on")
            }
            _ => None,
        };
        let table =
            link.and_then(|word| Name::after(&tokens[at..], word).next()).map(|(table, _)| table);
        Some(Self { kind, name, table, rest: at + 1 + taken })
    }
}

/// The table that a statement of rows fills, empties or analyses.
pub fn filled_table(tokens: &[Token]) -> Option<Name> {
    let verb =
        tokens.first().filter(|verb| verb.is_any("insert replace copy delete truncate analyze"))?;
    let skipped = tokens[1..]
        .iter()
        .take_while(|word| word.is_any("or ignore replace into from table"))
        .count();
    let is_query = !verb.is("copy") && token::contains(tokens, &["select"]);
    Name::at(&tokens[1 + skipped..]).filter(|_| !is_query).map(|(name, _)| name)
}

/// The names between the parentheses that `tokens` start with.
pub fn listed_names(tokens: &[Token]) -> Vec<String> {
    let inside = tokens
        .split_first()
        .filter(|(open, _)| open.kind == Kind::LParen)
        .map_or(&[][..], |(_, rest)| rest);
    inside.iter().take_while(|token| token.kind != Kind::RParen).filter_map(Token::name).collect()
}
