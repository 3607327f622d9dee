//! Picking a winner for each conflict of a merge, and going through all the ways to do that.

use super::changes::Identity;
use crate::engine::SessionId;
use crate::sql::catalog::TableId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stake {
    /// Whether the row is deleted, or whose insert of it stands.
    Row,
    Cell(usize),
}

pub struct Resolution {
    pub row: (TableId, Identity),
    pub stake: Stake,
    /// Each side is the copies that want the same.
    pub sides: Vec<Vec<SessionId>>,
    pub winner: usize,
}

/// For one merge.
#[derive(Default)]
pub struct Resolver {
    /// The winners of the first conflicts.
    script: Vec<usize>,
    /// It wins each further conflict that it is in. Otherwise the first side does.
    favourite: Option<SessionId>,
    pub resolutions: Vec<Resolution>,
}

impl Resolution {
    pub fn winners(&self) -> &[SessionId] {
        &self.sides[self.winner]
    }

    pub fn losers(&self) -> impl Iterator<Item = SessionId> {
        self.sides.concat().into_iter().filter(|copy| !self.winners().contains(copy))
    }
}

impl Resolver {
    pub fn favouring(favourite: SessionId) -> Self {
        Self { favourite: Some(favourite), ..Self::default() }
    }

    /// Picks among what the copies want. There is at least one wish, and equal ones are no conflict.
    pub fn pick<T>(
        &mut self,
        row: &(TableId, Identity),
        stake: Stake,
        wishes: impl IntoIterator<Item = (Vec<SessionId>, T)>,
        agree: impl Fn(&T, &T) -> bool,
    ) -> T {
        let (mut sides, mut options) = (Vec::<Vec<SessionId>>::new(), Vec::new());
        for (copies, wish) in wishes {
            if let Some(at) = options.iter().position(|option| agree(option, &wish)) {
                sides[at].extend(copies);
            } else {
                sides.push(copies);
                options.push(wish);
            }
        }
        if options.len() == 1 {
            return options.swap_remove(0);
        }
        let favoured =
            self.favourite.and_then(|own| sides.iter().position(|side| side.contains(&own)));
        let winner = self.script.get(self.resolutions.len()).copied().or(favoured).unwrap_or(0);
        self.resolutions.push(Resolution { row: row.clone(), stake, sides, winner });
        options.swap_remove(winner)
    }

    pub fn choices(&self) -> Vec<usize> {
        self.resolutions.iter().map(|resolution| resolution.winner).collect()
    }

    /// Counts on as an odometer does. From the default resolver, that reaches each way to settle
    /// the conflicts that matter, once.
    pub fn next(&self, matters: impl Fn(&Resolution) -> bool) -> Option<Self> {
        let can_turn = |resolution: &Resolution| {
            resolution.winner + 1 < resolution.sides.len() && matters(resolution)
        };
        let last = self.resolutions.iter().rposition(can_turn)?;
        let mut script = self.choices();
        script.truncate(last + 1);
        script[last] += 1;
        Some(Self { script, ..Self::default() })
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn every_outcome_is_reached_once_though_a_ruling_decides_which_conflicts_follow() {
        let row = (TableId(0), Identity::Key(0, [].into()));
        let mut outcomes = Vec::new();
        let mut next = Some(Resolver::default());
        while let Some(mut resolver) = next {
            let mut pick = |wishes: &str| {
                let wishes = wishes.chars().enumerate().map(|(at, wish)| (vec![at.into()], wish));
                resolver.pick(&row, Stake::Row, wishes, char::eq)
            };
            let first = pick("aba");
            outcomes
                .push(format!("{first}{}", if first == 'a' { pick("xyz") } else { pick("ww") }));
            next = resolver.next(|_| true);
        }
        assert_eq!(outcomes.iter().join(" "), "ax ay az bw");
    }
}
