//! What differs between two runs of one order, and so must not count as a difference between orders.
//!
//! It is learnt from each serial order and its repeat. The repeat starts over a second later, and with
//! each sequence moved on by an amount of its own. So a word that has moved by that amount is made of
//! that sequence's keys, whatever column or output it is in. Such keys, UUIDs and tokens are compared up to
//! renaming, and times roughly. Leaving out anything else could hide a race, and is a reason for doubt.

mod canonical;
mod words;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use heck::ToSnakeCase;
use itertools::Itertools;

use super::outcome::{Outcome, Period};
use super::testbed::{FirstState, shift};
use crate::digest::digest;
use crate::engine::{SessionId, TextRow};
use canonical::{Item, Piece};

/// With more new rows than this, those of two runs are paired in the order in which they are stored.
const MOST_ROWS_MATCHED: usize = 300;
/// Two shorter tokens inside longer texts may be equal by having been made in one second.
const SHORTEST_NAME: usize = 8;
/// The kind of name that a token is. A key's depends on its sequence.
const TOKEN: u128 = 0;
/// A short number is no amount in a column with one of these in its name.
const TOKEN_COLUMNS: &str = "code token otp pin nonce ref reference seed salt";
const MEASURE_COLUMNS: &str = "pid duration elapsed latency ms";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Column {
        table: usize,
        column: usize,
    },
    /// Of all the clients that have this one's command.
    Output(SessionId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Varying {
    /// The word's run of digits of this index is a generated key.
    Key {
        digits: usize,
        sequence: Option<usize>,
    },
    Time,
    Token {
        length: usize,
        /// Whether it counts where else it occurs.
        is_name: bool,
    },
    /// A number that a client prints, such as the time that it took.
    Number,
    Unexplained,
}

/// Where a word stands: after which plain words, by their digest, and how many words after the last of them.
type Context = (Place, u128, usize);

pub struct Variation {
    /// For each client, the first that has its command.
    commands: Vec<SessionId>,
    rules: BTreeMap<Context, Varying>,
    /// The words that are in the first state, or were the same in a repeat.
    constants: HashSet<String>,
    /// The words that have been tokens in a cell of their own.
    names: HashSet<String>,
    first_keys: Vec<i64>,
    ignored: BTreeSet<Place>,
}

impl Variation {
    pub fn new(commands: Vec<SessionId>, first: &FirstState, ignored: BTreeSet<Place>) -> Self {
        let cells = first.rows.iter().flatten().flatten().flatten().filter(|cell| cell.len() >= 6);
        let constants =
            cells.flat_map(|cell| words::split(cell).0).map(|(_, word)| word.to_owned()).collect();
        Self {
            commands,
            rules: BTreeMap::new(),
            constants,
            names: HashSet::new(),
            first_keys: first.keys.clone(),
            ignored,
        }
    }

    pub fn places(&self) -> BTreeSet<(Place, Varying)> {
        self.rules.iter().map(|((place, ..), varying)| (*place, *varying)).collect()
    }

    pub fn command_of(&self, client: SessionId) -> SessionId {
        self.commands[client.index()]
    }

    /// Learns from two runs of one serial order, and says whether that accounts for all their differences.
    /// If not, nothing is learnt.
    pub fn learn(&mut self, [one, other]: [&Outcome; 2], first: &FirstState) -> bool {
        let known = self.rules.clone();
        let period = [one.period, other.period];
        for (table, own, theirs) in paired(&one.added, &other.added) {
            for (column, cells) in own.iter().zip(theirs).enumerate() {
                let place = Place::Column { table, column };
                if let ((Some(own), Some(theirs)), false) = (cells, self.ignored.contains(&place)) {
                    self.learn_words(place, [own, theirs], period, first);
                }
            }
        }
        for ((client, own), (_, theirs)) in one.exits.iter().zip(&other.exits) {
            self.learn_words(
                Place::Output(self.command_of(*client)),
                [&own.stdout, &theirs.stdout],
                period,
                first,
            );
        }
        let agree = self.digest(one, &[]) == self.digest(other, &[]);
        if !agree {
            self.rules = known;
        }
        agree
    }

    fn learn_words(
        &mut self,
        place: Place,
        texts: [&str; 2],
        period: [Period; 2],
        first: &FirstState,
    ) {
        let ([own, theirs], mut context) = (texts.map(|text| words::split(text).0), (place, 0, 0));
        for ((_, own), (_, theirs)) in own.into_iter().zip(theirs) {
            if own == theirs {
                self.constants.insert(own.to_owned());
            } else {
                let found = match self.explain(place, [own, theirs], period, first) {
                    Varying::Token { length, .. } if own == texts[0] => {
                        self.names.insert(own.to_owned());
                        Varying::Token { length, is_name: true }
                    }
                    found => found,
                };
                let known = self.rules.entry(context).or_insert(found);
                *known = match (*known, found) {
                    (Varying::Unexplained, _) => found,
                    // A column may hold the keys of several tables.
                    (
                        Varying::Key { sequence: Some(one), .. },
                        Varying::Key { sequence: Some(other), .. },
                    ) if one != other => Varying::Number,
                    (known, _) => known,
                };
            }
            advance(&mut context, own, own != theirs);
        }
    }

    fn explain(
        &self,
        place: Place,
        pair: [&str; 2],
        period: [Period; 2],
        first: &FirstState,
    ) -> Varying {
        let numbers =
            |digits| words::number_in(pair[0], digits).zip(words::number_in(pair[1], digits));
        let key = (0..).map_while(numbers).enumerate().find_map(|(digits, (own, theirs))| {
            let sequence = (0..self.first_keys.len()).find(|at| theirs.1 - own.1 == shift(*at))?;
            ((own.0, own.2) == (theirs.0, theirs.2))
                .then_some(Varying::Key { digits, sequence: Some(sequence) })
        });
        let (is_key, name) = match place {
            Place::Column { table, column } => {
                let table = &first.tables[table];
                (
                    table.primary_key.as_deref() == Some(&[column]),
                    table.columns[column].to_snake_case(),
                )
            }
            Place::Output(_) => (false, String::new()),
        };
        let has_digits = pair.iter().all(|word| word.contains(|c: char| c.is_ascii_digit()));
        let is_among = |names: &str| name.split('_').any(|word| names.split(' ').contains(&word));
        let length = pair[0].len().min(pair[1].len());
        match key {
            _ if pair
                .iter()
                .zip(period)
                .all(|(word, period)| words::time_from(word, period).is_some())
                && (key.is_none() || !is_key) =>
            {
                Varying::Time
            }
            Some(key) => key,
            None if self.names.contains(pair[0]) => Varying::Token { length, is_name: true },
            None if pair.into_iter().any(words::is_token)
                || (has_digits && length >= 4 && is_among(TOKEN_COLUMNS)) =>
            {
                Varying::Token { length, is_name: length >= SHORTEST_NAME }
            }
            // The application may hand out keys from a block of its own.
            None if has_digits && (is_key || name.ends_with("_id")) => {
                Varying::Key { digits: 0, sequence: None }
            }
            None if has_digits && (is_among(TOKEN_COLUMNS) || is_among(MEASURE_COLUMNS)) => {
                Varying::Number
            }
            None if has_digits && matches!(place, Place::Output(_)) => Varying::Number,
            None => Varying::Unexplained,
        }
    }

    fn pieces(&self, place: Place, text: &str, period: Period) -> Vec<Piece> {
        let first_rule = self.rules.range((place, 0, 0)..).next();
        if self.ignored.contains(&place) {
            return Vec::new();
        } else if first_rule.is_none_or(|((own, ..), _)| *own != place) {
            return vec![Piece::text(&text)];
        }
        let ((words, rest), mut context, mut pieces) =
            (words::split(text), (place, 0, 0), Vec::new());
        for (before, word) in words {
            let varied = self
                .rules
                .get(&context)
                .and_then(|varying| self.piece(*varying, place, word, period));
            advance(&mut context, word, varied.is_some());
            pieces.extend([Piece::text(&before), varied.unwrap_or_else(|| Piece::text(&word))]);
        }
        pieces.push(Piece::text(&rest));
        pieces
    }

    /// `None` if this word is not of the kind that varies in its place.
    fn piece(&self, varying: Varying, place: Place, word: &str, period: Period) -> Option<Piece> {
        let is_new = !self.constants.contains(word);
        match varying {
            Varying::Key { digits, sequence } => {
                let (before, key, after) = words::number_in(word, digits)?;
                let is_new = sequence.map_or(is_new, |sequence| key >= self.first_keys[sequence]);
                is_new.then(|| Piece::Name {
                    name: digest(&(sequence.ok_or(place), key)),
                    kind: digest(&(sequence, before, after)),
                })
            }
            Varying::Time => words::time_from(word, period)
                .filter(|_| is_new)
                .map(|distance| Piece::text(&(varying, distance))),
            Varying::Token { length, .. }
                if !is_new || words::is_plain(word) || word.len() * 2 < length =>
            {
                None
            }
            Varying::Token { is_name: true, .. } => {
                Some(Piece::Name { name: digest(&word), kind: TOKEN })
            }
            Varying::Number if !word.contains(|c: char| c.is_ascii_digit()) => None,
            _ => Some(Piece::text(&())),
        }
    }

    fn row(&self, table: usize, row: &TextRow, period: Period) -> Item {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| self.cell(table, column, cell.as_deref(), period));
        [Piece::text(&table)].into_iter().chain(cells.flatten()).collect()
    }

    fn cell(&self, table: usize, column: usize, cell: Option<&str>, period: Period) -> Item {
        let place = Place::Column { table, column };
        let mut pieces = cell.map(|text| self.pieces(place, text, period)).unwrap_or_default();
        pieces.push(Piece::text(&(column, cell.is_some() || self.ignored.contains(&place))));
        pieces
    }

    fn exit(&self, outcome: &Outcome, client: SessionId) -> Item {
        let (command, exit) = (self.command_of(client), outcome.exit_of(client));
        let printed =
            exit.map(|exit| self.pieces(Place::Output(command), &exit.stdout, outcome.period));
        [vec![Piece::text(&(command, exit.map(|exit| exit.status)))], printed.unwrap_or_default()]
            .concat()
    }

    /// Equal for outcomes that differ only in what varies, and in the exits of those that are `left_out`.
    pub fn digest(&self, outcome: &Outcome, left_out: &[SessionId]) -> u128 {
        let clients = outcome.clients().into_iter().filter(|client| !left_out.contains(client));
        let added = outcome.added.iter().map(|(table, row)| self.row(*table, row, outcome.period));
        let items = clients.map(|client| self.exit(outcome, client)).chain(added).collect_vec();
        digest(&(canonical::up_to_renaming(&items), outcome.removed.iter().sorted().collect_vec()))
    }

    /// The same for one client's exit alone.
    pub fn exit_digest(&self, outcome: &Outcome, client: SessionId) -> u128 {
        canonical::up_to_renaming(&[self.exit(outcome, client)])
    }

    /// The same for each cell of a row alone, where `keys_count` as they stand or do not.
    pub fn cell_digests(
        &self,
        table: usize,
        row: &TextRow,
        period: Period,
        keys_count: bool,
    ) -> Vec<u128> {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| self.cell(table, column, cell.as_deref(), period));
        let fixed = |piece| match piece {
            Piece::Name { name, kind } if keys_count && kind != TOKEN => Piece::Text(name),
            piece => piece,
        };
        cells
            .map(|cell| canonical::up_to_renaming(&[cell.into_iter().map(fixed).collect()]))
            .collect()
    }
}

fn advance((_, anchor, distance): &mut Context, word: &str, varies: bool) {
    if !varies && word.chars().all(|c| c.is_alphabetic() || c == '_') {
        (*anchor, *distance) = (digest(&(*anchor, word)), 0);
    } else {
        *distance += 1;
    }
}

/// Each row of the one with the likeliest of the other, since keys that vary cannot say which is which.
fn paired<'a>(
    own: &'a [(usize, TextRow)],
    theirs: &'a [(usize, TextRow)],
) -> Vec<(usize, &'a TextRow, &'a TextRow)> {
    let (mut left, candidates) =
        (theirs.iter().collect_vec(), if own.len() > MOST_ROWS_MATCHED { 1 } else { usize::MAX });
    let partner = |(table, row): &'a (usize, TextRow)| {
        let differences = |at: &usize| row.iter().zip(&left[*at].1).filter(|(a, b)| a != b).count();
        let at = left
            .iter()
            .positions(|(own, _)| own == table)
            .take(candidates)
            .min_by_key(differences)?;
        Some((*table, row, &left.remove(at).1))
    };
    own.iter().filter_map(partner).collect()
}
