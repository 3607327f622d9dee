//! Looking for a diamond: short prefixes first, then few copies, then one winner for all conflicts.

use std::collections::{BTreeSet, HashSet, VecDeque};

use itertools::Itertools;

use super::changes::Changes;
use super::constraints::State;
use super::outcome::{Breach, Diamond, Doubt, Flaw, Stretch};
use super::resolver::{Resolution, Resolver, Stake};
use super::site::Site;
use super::tally::Tally;
use super::{diamond, merge, validity};
use crate::engine::SessionId;
use crate::error::{Error, Result};
use crate::lab::Experiment;
use crate::mvcc::Database;
use crate::sql::catalog::TableId;

/// The ways to pick winners double with each conflict, and must leave room for other diamonds.
const MOST_MERGES_OF_A_DIAMOND: usize = 4096;

pub struct Ancestor {
    pub site: Site,
    pub prefix: Vec<Stretch>,
    /// The invariants that are not true of it.
    pub broken: Vec<usize>,
}

/// A valid copy.
pub struct Branch {
    pub stretch: Stretch,
    pub changes: Changes,
}

pub enum End {
    Found(Box<Diamond>),
    Bound,
    Failed(Error),
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Searching<T = ()> = std::result::Result<T, End>;

pub struct Search<'a> {
    pub experiment: &'a Experiment,
    /// For merges, and likewise for prefixes.
    pub bound: usize,
    /// The columns that some rule may read.
    pub watched: &'a BTreeSet<(TableId, usize)>,
    pub progress: &'a dyn Fn(),
    pub tally: Tally,
}

impl Search<'_> {
    pub fn run(&mut self, site: Site) -> Searching {
        let scenario = &self.experiment.scenario;
        let first = Ancestor { broken: self.broken(&site)?, site, prefix: Vec::new() };
        self.diverge(&first)?;
        // A scenario's invariants speak of its end, so the setup need not keep them. But a prefix
        // that breaks one has gone wrong without any merge.
        let excused = first.broken.clone();
        // A fingerprint ignores the order in which rows are stored.
        let shows_order = scenario.statements().any(|own| own.facts.depends_on_layout());
        let (mut queue, mut seen, mut prefixes) = (VecDeque::from([first]), HashSet::new(), 0);
        while let Some(parent) = queue.pop_front() {
            for session in parent.site.unfinished() {
                self.experiment.cancel.check()?;
                let mut site = parent.site.clone();
                let changes = site.advance(scenario, session, &parent.site, &Changes::new())?;
                if changes.is_empty()
                    || site.unfinished().nth(1).is_none()
                    || site.misbehaviour(&parent.site).is_some()
                    || !(seen.insert(site.fingerprint()) || shows_order)
                {
                    continue;
                }
                if prefixes == self.bound {
                    return Err(End::Bound);
                }
                prefixes += 1;
                let mut prefix = parent.prefix.clone();
                prefix.push(site.stretch(session, &parent.site));
                site.engine.database_mut().start_lineage();
                let child = Ancestor { broken: self.broken(&site)?, site, prefix };
                if child.broken.iter().all(|invariant| excused.contains(invariant)) {
                    self.diverge(&child)?;
                }
                queue.push_back(child);
            }
        }
        Ok(())
    }

    fn broken(&self, site: &Site) -> Result<Vec<usize>> {
        let breaches = validity::of_invariants(self.experiment, site.engine.fork())?;
        Ok(breaches.iter().filter_map(Breach::invariant).collect())
    }

    fn diverge(&mut self, ancestor: &Ancestor) -> Searching {
        // Each copy draws ids from where the one before it stopped, so that no two draw the same.
        let (mut latest, mut sessions) = (ancestor.site.database().clone(), Vec::new());
        for session in ancestor.site.unfinished() {
            let mut site = ancestor.site.clone();
            site.engine.database_mut().take_counters_from(&latest);
            let branches = self.branches(&mut site, session, &ancestor.site)?;
            latest.take_counters_from(site.database());
            sessions.extend((!branches.is_empty()).then_some(branches));
        }
        self.tally.ancestors += usize::from(sessions.len() > 1);
        for subset in (2..=sessions.len()).flat_map(|size| sessions.iter().combinations(size)) {
            for branches in subset.iter().map(|own| own.iter().rev()).multi_cartesian_product() {
                self.merge_in_every_way(ancestor, &latest, &branches)?;
            }
        }
        Ok(())
    }

    /// Plays a session to its end, and gives its copy after each commit that leaves that valid.
    fn branches(
        &mut self,
        site: &mut Site,
        session: SessionId,
        ancestor: &Site,
    ) -> Result<Vec<Branch>> {
        let (mut branches, mut known) = (Vec::<Branch>::new(), Changes::new());
        loop {
            self.experiment.cancel.check()?;
            let changes = site.advance(&self.experiment.scenario, session, ancestor, &known)?;
            let stretch = site.stretch(session, ancestor);
            let flaw = match site.misbehaviour(ancestor) {
                None if !changes.is_empty() => self.breach(site, session, ancestor, &changes)?,
                flaw => flaw,
            };
            let (is_last, counts) = (stretch.is_last, flaw.is_none() && !changes.is_empty());
            let record = self.tally.sessions.entry(session).or_default();
            record.has_changed |= !changes.is_empty();
            if counts {
                branches.pop_if(|last| last.changes == changes);
                branches.push(Branch { stretch, changes: changes.clone() });
            }
            if is_last {
                record.has_ended_valid |= counts;
                record.left_a_write_open |= site.left_a_write_open(session, ancestor);
                record.flaw = record.flaw.take().or(flaw);
                record.failure = record.failure.take().or_else(|| site.failure(ancestor));
                return Ok(branches);
            }
            known = changes;
        }
    }

    /// Even a copy can break a constraint, if its session has switched the checks off.
    fn breach(
        &self,
        site: &Site,
        session: SessionId,
        ancestor: &Site,
        changes: &Changes,
    ) -> Result<Option<Flaw>> {
        let ancestor = ancestor.database();
        let alone = merge::merge(ancestor, &[(session, changes)], &mut Resolver::default());
        let mut breaches = State { ancestor, merged: &alone.map_err(Error::new)? }.breaches();
        breaches.extend(validity::of_invariants(self.experiment, site.engine.fork())?);
        Ok(breaches.into_iter().next().map(Flaw::Breaks))
    }

    fn merge_in_every_way(
        &mut self,
        ancestor: &Ancestor,
        latest: &Database,
        branches: &[&Branch],
    ) -> Searching {
        let copies = branches.iter().map(|own| (own.stretch.session, &own.changes)).collect_vec();
        let mut tried = HashSet::new();
        let mut attempt = |search: &mut Self, mut resolver: Resolver| -> Searching<Resolver> {
            search.experiment.cancel.check()?;
            let merged = merge::merge(ancestor.site.database(), &copies, &mut resolver)
                .map_err(|error| Error::new(error).within("cannot add up a counter"))?;
            if !tried.insert(resolver.choices()) {
                return Ok(resolver);
            }
            if search.tally.merges == search.bound {
                return Err(End::Bound);
            }
            search.tally.note_merge(&merged, &resolver);
            for (session, _) in &copies {
                search.tally.sessions.entry(*session).or_default().was_merged = true;
            }
            (search.progress)();
            let breaches =
                validity::of_merge(search.experiment, &*ancestor.site.engine, latest, &merged)?;
            if breaches.is_empty() {
                return Ok(resolver);
            }
            Err(End::Found(diamond::draw(ancestor, branches, &merged, &resolver, breaches).into()))
        };
        for (favourite, _) in &copies {
            if attempt(self, Resolver::favouring(*favourite))?.resolutions.is_empty() {
                return Ok(());
            }
        }
        let watched = self.watched;
        let matters = |resolution: &Resolution| match resolution.stake {
            Stake::Row => true,
            Stake::Cell(column) => watched.contains(&(resolution.row.0, column)),
        };
        let mut resolver = Resolver::default();
        for _ in 0..MOST_MERGES_OF_A_DIAMOND {
            let Some(next) = attempt(self, resolver)?.next(matters) else { return Ok(()) };
            resolver = next;
        }
        self.tally.stop = Some(Doubt::TooManyConflicts(MOST_MERGES_OF_A_DIAMOND));
        Ok(())
    }
}
