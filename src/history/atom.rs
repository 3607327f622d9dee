//! Keys, values and process names as single words, so that comparing two never touches text.

use rustc_hash::FxHashMap;

/// A number stands for itself. Anything else stands for its spelling, by a hash that is the same
/// on every thread, so parts of a file can be read apart and joined without renumbering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Atom(i64);

impl Atom {
    pub const NIL: Self = Self(1);

    /// Takes at most 18 digits.
    pub const fn number(number: i64) -> Self {
        Self(number << 1)
    }

    pub fn parse_number(text: &str) -> Option<Self> {
        let number = text.parse::<i64>().ok()?;
        (number.unsigned_abs() < 10u64.pow(18)).then(|| Self::number(number))
    }

    pub fn as_number(self) -> Option<i64> {
        (self.0 & 1 == 0).then_some(self.0 >> 1)
    }
}

/// The spelling of each atom that is not a number.
#[derive(Clone, Default)]
pub struct Spellings(FxHashMap<Atom, Box<[u8]>>);

impl Spellings {
    pub fn atom(&mut self, spelling: &[u8]) -> Atom {
        let mut seed = 0;
        loop {
            let atom = Atom(xxhash_rust::xxh3::xxh3_64_with_seed(spelling, seed) as i64 | 3);
            if **self.0.entry(atom).or_insert_with(|| spelling.into()) == *spelling {
                return atom;
            }
            seed += 1;
        }
    }

    /// Fails where the two gave one atom to different spellings.
    pub fn absorb(&mut self, other: Self) -> Result<(), String> {
        for (atom, spelling) in other.0 {
            if *self.0.entry(atom).or_insert_with(|| spelling.clone()) != spelling {
                let other = String::from_utf8_lossy(&spelling);
                return Err(format!("{} and {other} have the same hash", self.show(atom)));
            }
        }
        Ok(())
    }

    pub fn show(&self, atom: Atom) -> String {
        match (atom.as_number(), self.0.get(&atom)) {
            (Some(number), _) => number.to_string(),
            (None, Some(spelling)) => String::from_utf8_lossy(spelling).into_owned(),
            (None, None) => "nil".into(),
        }
    }
}

/// Numbers atoms from zero, in the order in which they first appear.
#[derive(Default)]
pub struct Numbering {
    numbers: FxHashMap<Atom, u32>,
    pub atoms: Vec<Atom>,
}

impl Numbering {
    pub fn of(&mut self, atom: Atom) -> u32 {
        *self.numbers.entry(atom).or_insert_with(|| {
            self.atoms.push(atom);
            self.atoms.len() as u32 - 1
        })
    }
}
