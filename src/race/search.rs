//! Trying the orders, by `explore`'s tree and its reduction, and making sure of what is found.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use itertools::Itertools;

use super::judge::{Judge, Verdict};
use super::order::following;
use super::testbed::{Keys, Played};
use super::{Doubt, GaveUp, Met, Options};
use crate::engine::SessionId;
use crate::error::Result;
use crate::explore::{Dependence, Guide, Kind, Move, Pick, Stop, Tree};
use crate::sql::SqlState;

/// So many runs take the nearest open branch, before every other one is drawn at random.
const NEAREST_RUNS: usize = 50;
/// After a finding, so many more runs may look for a graver one.
const FURTHER_RUNS: usize = 8;
const SHRINKING_RUNS: usize = 6;
/// The server may decide a race among waiters otherwise.
const REPLAYS: usize = 3;

/// `None` if every order is to be played.
struct Clients(Option<Dependence>);

impl Guide for Clients {
    fn mover(&self, chosen: Move) -> usize {
        match chosen {
            Move::Step(thread) => thread,
            Move::Cue(client, _) => client.index(),
        }
    }

    fn dependence(&self) -> Option<&Dependence> {
        self.0.as_ref()
    }
}

pub struct Search<'a> {
    pub judge: Judge<'a>,
    options: &'a Options<'a>,
    tree: Tree,
    /// That of the testbed when the tree was begun.
    epoch: (usize, usize),
    guide: Clients,
    rng: fastrand::Rng,
    /// How many orders have been tried.
    pub orders: usize,
    /// For each distinct outcome, whether it is bad.
    pub outcomes: BTreeMap<u128, bool>,
    /// For each kind, the run that shows it best.
    pub found: BTreeMap<Kind, Rc<Played>>,
    pub is_confirmed: bool,
    pub gave_up: BTreeMap<SessionId, GaveUp>,
    /// The errors that the server has given in the orders tried.
    pub errors: BTreeSet<SqlState>,
    pub met: Met,
}

/// An order in which every client reports success is the gravest, and a simple one is told best.
fn merit(run: &Played) -> impl Ord {
    (run.outcome.has_failure(), run.outcome.exits.len(), run.record.switches().len())
}

impl<'a> Search<'a> {
    pub fn new(judge: Judge<'a>, options: &'a Options<'a>) -> Self {
        Self {
            epoch: judge.testbed.epoch(),
            judge,
            options,
            tree: Tree::default(),
            guide: Clients(options.prune.then(Dependence::default)),
            rng: fastrand::Rng::with_seed(0),
            orders: 0,
            outcomes: BTreeMap::new(),
            found: BTreeMap::new(),
            is_confirmed: false,
            gave_up: BTreeMap::new(),
            errors: BTreeSet::new(),
            met: Met::default(),
        }
    }

    /// Says why it has not tried every order, if it has not.
    pub fn run(&mut self) -> Result<Option<Stop>> {
        if let Some(order) = self.options.replay {
            let run = self.follow(&order.iter().copied().sorted().dedup().collect_vec(), order)?;
            self.met.has_left_the_order = run.record.order != order;
            self.note(run)?;
            self.confirm()?;
            return Ok(Some(Stop::Bound));
        }
        let can_find = !self.judge.doubts.contains(&Doubt::OtherOutcome)
            || !self.options.invariants.is_empty();
        loop {
            let stop = if can_find { self.until_a_finding()? } else { Some(Stop::Bound) };
            self.confirm()?;
            if !self.found.is_empty() || stop != Some(Stop::Finding) {
                return Ok(stop);
            }
        }
    }

    fn until_a_finding(&mut self) -> Result<Option<Stop>> {
        let mut further = 0;
        loop {
            self.learn();
            let gravest =
                if self.options.invariants.is_empty() { Kind::NotAtomic } else { Kind::Invariant };
            if self.tree.is_exhausted(&self.guide) {
                return Ok(None);
            } else if further > FURTHER_RUNS
                || self.found.get(&gravest).is_some_and(|run| !run.outcome.has_failure())
                || self.found.values().any(|run| run.outcome.is_stuck())
            {
                return Ok(Some(Stop::Finding));
            } else if self.orders >= self.options.max_runs {
                return Ok(Some(Stop::Bound));
            }
            let pick = if self.orders > NEAREST_RUNS && self.orders % 2 == 1 {
                Pick::Any(&mut self.rng)
            } else {
                Pick::AnyNearest(&mut self.rng)
            };
            let (mut walk, everyone) = (self.tree.walk(pick), self.judge.everyone());
            let run = self.judge.testbed.play(&everyone, Keys::Unshifted, &mut |position| {
                walk.choose(&self.guide, position)
            })?;
            let has_diverged = walk.has_diverged && self.judge.testbed.epoch() == self.epoch;
            self.note(run)?;
            self.judge.doubts.extend(
                (has_diverged && !self.met.race && !self.met.silence)
                    .then_some(Doubt::OtherStatements),
            );
            further += usize::from(!self.found.is_empty());
        }
    }

    fn learn(&mut self) {
        let testbed = &mut self.judge.testbed;
        if std::mem::replace(&mut self.epoch, testbed.epoch()) != self.epoch {
            self.tree = Tree::default();
        }
        // A mutex or a pool links clients whose statements have nothing in common.
        if self.met.silence && self.guide.0.is_some() {
            self.guide.0 = None;
            self.tree.reconsider();
        } else if std::mem::take(&mut testbed.has_news) && self.guide.0.is_some() {
            let clients = self.options.clients.len();
            self.guide.0 = Some(Dependence::of(
                &testbed.footprints,
                clients,
                testbed.seen().has_read_only,
                &Default::default(),
            ));
            self.tree.reconsider();
        }
    }

    fn note(&mut self, run: Played) -> Result<()> {
        let (Verdict { kinds, left_out }, record) = (self.judge.judge(&run)?, &run.record);
        self.orders += 1;
        *self.outcomes.entry(self.judge.variation.digest(&run.outcome, &[])).or_default() |=
            !kinds.is_empty();
        self.errors.extend(record.trace.ops.iter().filter_map(|op| Some(op.error()?.code)));
        self.met.race |= record.has_race;
        self.met.silence |= record.has_silence;
        for (client, exit) in
            run.outcome.exits.iter().filter(|(client, _)| left_out.contains(client))
        {
            let known = self
                .gave_up
                .entry(*client)
                .or_insert_with(|| GaveUp { exit: exit.clone(), errors: BTreeMap::new() });
            known.errors.extend(
                record.errors_of(*client).last().map(|error| (error.code, error.message.clone())),
            );
        }
        let run = Rc::new(run);
        for kind in kinds {
            if self.found.get(&kind).is_none_or(|known| merit(&run) < merit(known)) {
                self.found.insert(kind, run.clone());
            }
        }
        Ok(())
    }

    fn follow(&mut self, clients: &[SessionId], order: &[SessionId]) -> Result<Played> {
        self.judge.testbed.play(clients, Keys::Unshifted, &mut following(order, clients))
    }

    /// Keeps the findings that show again, each in as simple an order as a few more runs can find.
    fn confirm(&mut self) -> Result<()> {
        if self.found.keys().any(|kind| *kind != Kind::Invariant) {
            let groups = self
                .found
                .values()
                .filter(|run| !run.outcome.is_stuck())
                .map(|run| run.outcome.clients())
                .unique()
                .collect_vec();
            groups.iter().try_for_each(|clients| self.judge.refresh(clients))?;
        }
        let mut confirmed: BTreeMap<Kind, Rc<Played>> = BTreeMap::new();
        for (kind, run) in self.found.clone() {
            if confirmed.contains_key(&kind) || !self.judge.judge(&run)?.kinds.contains(&kind) {
                continue;
            }
            let Some((again, kinds)) = (0..REPLAYS)
                .find_map(|_| {
                    self.showing(kind, &run.outcome.clients(), &run.record.order).transpose()
                })
                .transpose()?
            else {
                self.judge.doubts.insert(Doubt::Unconfirmed);
                continue;
            };
            let (simplest, kinds) = if self.options.replay.is_some() {
                (again, kinds)
            } else {
                self.shrunk(kind, (again, kinds))?
            };
            let simplest = Rc::new(simplest);
            kinds
                .into_iter()
                .for_each(|kind| _ = confirmed.entry(kind).or_insert_with(|| simplest.clone()));
        }
        self.is_confirmed = !confirmed.is_empty();
        if !self.is_confirmed {
            self.outcomes.values_mut().for_each(|is_bad| *is_bad = false);
        }
        self.found = confirmed;
        Ok(())
    }

    /// The run of this order, with all its kinds of finding, if this kind is among them.
    fn showing(
        &mut self,
        kind: Kind,
        clients: &[SessionId],
        order: &[SessionId],
    ) -> Result<Option<(Played, Vec<Kind>)>> {
        let run = self.follow(clients, order)?;
        let kinds = self.judge.judge(&run)?.kinds;
        Ok(kinds.contains(&kind).then_some((run, kinds)))
    }

    /// Tries it without each client, and then with the clients left to run to their ends from each switch on.
    fn shrunk(&mut self, kind: Kind, mut best: (Played, Vec<Kind>)) -> Result<(Played, Vec<Kind>)> {
        // Each such run would take the whole timeout.
        if best.0.outcome.is_stuck() {
            return Ok(best);
        }
        for dropped in best.0.outcome.clients() {
            let without = |clients: &[SessionId]| {
                clients.iter().copied().filter(|client| *client != dropped).collect_vec()
            };
            let (rest, order) = (without(&best.0.outcome.clients()), without(&best.0.record.order));
            if rest.len() >= 2
                && let Some(simpler) = self
                    .showing(kind, &rest, &order)?
                    .filter(|(run, _)| merit(run) < merit(&best.0))
            {
                best = simpler;
            }
        }
        let (clients, order) = (best.0.outcome.clients(), best.0.record.order.clone());
        let switches = best.0.record.switches();
        for at in
            switches.iter().take(switches.len().saturating_sub(clients.len()).min(SHRINKING_RUNS))
        {
            if let Some(simpler) = self
                .showing(kind, &clients, &order[..=*at])?
                .filter(|(run, _)| merit(run) < merit(&best.0))
            {
                return Ok(simpler);
            }
        }
        Ok(best)
    }
}
