//! What `check` found in a history of single operations.

pub mod intervals;
pub mod json;
mod sentences;

use itertools::Itertools;

use super::map::Standing;
use super::{Page, words};
use crate::check::Validity;
use crate::check::registers::{self, Answer, Consistency, Evidence, Move, Refutation, Verdict};
use crate::history::{Atom, Call, Operations, Subject, Time};
use crate::report::layout::proof::Proof;
use intervals::Intervals;
use sentences::Narrator;

/// How much of a long history a page shows. JSON has all of it.
const MOST_SHOWN: usize = 16;
const MOST_MOVES: usize = 200;

#[derive(Clone, Copy)]
pub struct Judged<'a> {
    pub history: &'a Operations,
    pub answer: &'a Answer,
}

fn yes_or_no(validity: Validity) -> String {
    match validity {
        Validity::Valid => "yes",
        Validity::Invalid => "NO",
        Validity::Unknown => "unknown",
    }
    .into()
}

impl Judged<'_> {
    fn narrator(&self) -> Narrator<'_> {
        Narrator(self.history)
    }

    fn census(self) -> String {
        let (all, object) = (&self.history.all, self.history.object);
        let distinct = |field: fn(&crate::history::Operation) -> Atom| {
            all.iter().map(field).collect::<rustc_hash::FxHashSet<_>>().len()
        };
        let open = all.iter().filter(|op| op.end == Time::NEVER).count();
        format!(
            "{} by {} on {}{}.",
            words::count(all.len(), "operation"),
            words::count(distinct(|op| op.client), "client"),
            words::count(
                distinct(|op| op.key),
                if object.accumulates() { Subject::from(object).name() } else { "key" }
            ),
            if open > 0 { format!("; {open} got no answer") } else { String::new() }
        )
    }

    fn doubts(self) -> Vec<String> {
        let doubt = |(model, verdict): &(Consistency, Verdict)| match verdict {
            Verdict::Unknown(limitation) => Some(self.narrator().doubt(*model, *limitation)),
            _ => None,
        };
        self.answer.verdicts.iter().filter_map(doubt).dedup().collect()
    }

    /// What the verdicts on the eventual models rest on.
    fn assumptions(self) -> Vec<&'static str> {
        let (all, verdicts) = (&self.history.all, &self.answer.verdicts);
        let holds = |wanted| {
            verdicts
                .iter()
                .any(|(model, verdict)| *model == wanted && verdict.validity() == Validity::Valid)
        };
        let is_unlabelled = all.iter().any(|op| op.call.is_read() && op.seen == Atom::NIL);
        let rests_on_the_end = verdicts.iter().any(|(model, verdict)| {
            model.is_eventual()
                && matches!(verdict, Verdict::Holds(_) | Verdict::Broken(Evidence::Diverges(_)))
        });
        let converges = holds(Consistency::Eventual) || holds(Consistency::StrongEventual);
        let assumptions = [
            (
                converges
                    && !self.history.object.accumulates()
                    && !holds(Consistency::Linearizable),
                "Any write may win in the end, even against a later one of the same client. The other models ask for more.",
            ),
            (
                rests_on_the_end,
                "A client's last read counts as final if it began after the last update. That is right only if the replicas had caught up by then.",
            ),
            (
                holds(Consistency::StrongEventual)
                    && is_unlabelled
                    && !holds(Consistency::Linearizable),
                "Where a read does not say which updates its replica had seen, strong-eventual asks only that some of them give its value. A column or field named seen can say more.",
            ),
            (
                converges
                    && all.iter().any(|op| matches!(op.call, Call::Remove(_)))
                    && !holds(Consistency::Linearizable),
                "A member that was added and removed may end either way, since the remove may not have seen the add.",
            ),
        ];
        assumptions
            .into_iter()
            .filter_map(|(applies, sentence)| applies.then_some(sentence))
            .collect()
    }

    pub fn standing(self) -> Standing {
        self.answer
            .verdicts
            .iter()
            .map(|(model, verdict)| (model.name(), verdict.validity()))
            .collect()
    }

    pub fn text(self, page: &mut Page) {
        page.hanging("  ", "    ", &self.census());
        self.table(page);
        self.doubts().iter().for_each(|doubt| page.paragraph(doubt));
        self.assumptions().iter().for_each(|assumption| page.paragraph(assumption));
        self.keys(page);
        self.evidence(page);
    }

    fn table(self, page: &mut Page) {
        if let [(model, verdict)] = &self.answer.verdicts[..] {
            return page.hanging(
                "  ",
                "  ",
                &format!("{}: {}", model.name(), yes_or_no(verdict.validity())),
            );
        }
        let rows = self.answer.verdicts.iter().map(|(model, verdict)| {
            vec![model.name().into(), yes_or_no(verdict.validity()), model.promise().into()]
        });
        let (converges, meaning) = match self.answer.converges {
            Some(agree) => (
                yes_or_no(if agree { Validity::Valid } else { Validity::Invalid }),
                "the last reads agree on a write",
            ),
            None => ("-".into(), "no read comes after the last write"),
        };
        let is_said = self.answer.verdicts.iter().any(|(model, _)| model.is_eventual());
        let last =
            (!is_said).then(|| vec!["final reads converge".into(), converges, meaning.into()]);
        page.table(&["Model", "Holds", "Meaning"].map(String::from), rows.chain(last));
    }

    fn keys(self, page: &mut Page) {
        let Some((_, models)) = self.answer.keys.first() else { return };
        let header = ["Key"].into_iter().chain(models.iter().map(|(model, _)| model.name()));
        let row = |name: String, validities: Vec<Validity>| {
            [name].into_iter().chain(validities.into_iter().map(yes_or_no)).collect_vec()
        };
        let keys = self
            .answer
            .keys
            .iter()
            .map(|(key, own)| (*key, own.iter().map(|(_, validity)| *validity).collect_vec()));
        let worst = keys.k_smallest_by_key(MOST_SHOWN, |(key, own)| {
            (own.clone(), self.history.spellings.show(*key))
        });
        let whole = self.answer.verdicts[..models.len()]
            .iter()
            .map(|(_, verdict)| verdict.validity())
            .collect_vec();
        let rows = worst.map(|(key, own)| row(self.history.spellings.show(key), own));
        page.gap();
        page.table(
            &header.map(String::from).collect_vec(),
            rows.chain([row("(all together)".into(), whole.clone())]),
        );
        if self.answer.keys.len() > MOST_SHOWN {
            page.paragraph(&format!("These are the worst of {} keys.", self.answer.keys.len()));
        }
        for (at, (model, _)) in
            models.iter().enumerate().filter(|(at, _)| whole[*at] == Validity::Invalid)
        {
            if self.answer.keys.iter().all(|(_, own)| own[at].1 == Validity::Valid) {
                page.paragraph(match model {
                    Consistency::Sequential => "Each key is sequential and the whole is not: sequential consistency does not compose.",
                    _ => "Each key is linearizable and the whole is not. That takes clients which start one operation at the very instant that another ends.",
                });
            }
        }
    }

    /// Why the broken models are broken, and the order behind the strongest that holds.
    pub fn evidence(self, page: &mut Page) {
        self.answer.refutations.iter().for_each(|refutation| self.refutation(refutation, page));
        let strongest = self.answer.verdicts.iter().find_map(|(model, verdict)| match verdict {
            Verdict::Holds(orders) if orders.iter().any(|order| !order.is_empty()) => {
                Some((*model, orders))
            }
            _ => None,
        });
        let Some((model, orders)) = strongest else { return };
        page.gap();
        page.title(&format!("Keeps {}", model.name()));
        if model == Consistency::Linearizable {
            self.draw(&orders[0], true, page);
        }
        for order in orders.iter().take(MOST_SHOWN) {
            let is_read = |id: &&usize| self.history.all[**id].call.is_read();
            let reader = order.iter().find(is_read).filter(|_| model == Consistency::Causal);
            let lead = reader.map_or("The order".into(), |id| {
                format!("As {} sees it", self.narrator().client(*id))
            });
            let names =
                order.iter().take(MOST_SHOWN).map(|id| self.narrator().name(*id)).join(", ");
            let more = order
                .get(MOST_SHOWN..)
                .filter(|rest| !rest.is_empty())
                .map_or(String::new(), |rest| format!(", and {} more", rest.len()));
            page.hanging("  ", "    ", &format!("{lead}: {names}{more}."));
        }
    }

    pub fn proof(self, refutation: &Refutation) -> Proof {
        self.narrator().proof(refutation)
    }

    fn refutation(self, refutation: &Refutation, page: &mut Page) {
        let proof = self.proof(refutation);
        page.gap();
        page.title(&proof.title);
        self.draw(&refutation.operations, false, page);
        page.gap();
        proof.write_body(page);
    }

    /// As many of the first operations as the page has room for.
    pub fn draw(self, ids: &[usize], has_points: bool, page: &mut Page) {
        let drawings = (1..=ids.len().min(MOST_SHOWN))
            .rev()
            .map(|count| (count, Intervals::new(self.narrator(), &ids[..count], has_points)));
        let Some((count, drawing)) =
            drawings.find_or_last(|(_, drawing)| drawing.margin() + drawing.width <= page.width)
        else {
            return;
        };
        if !page.embed(|| drawing.svg()) {
            page.verbatim("", |page| drawing.write(page));
        }
        let cut = (count < ids.len())
            .then(|| format!("These are the first {count} of {} operations.", ids.len()));
        let notes = has_points.then(|| "Each takes effect at its ●.".to_owned());
        if cut.is_some() || has_points {
            page.hanging("  ", "  ", &cut.into_iter().chain(notes).join(" "));
        }
    }

    /// The search for one order, move by move.
    pub fn explain(self, model: Consistency, page: &mut Page) {
        let (moves, found) = registers::walk(self.history, model, MOST_MOVES);
        page.gap();
        page.title(&format!("The search for a {} order", model.name()));
        let mut depth = 0;
        page.verbatim("", |page| {
            for step in moves {
                let indent = " ".repeat(2 + depth.min(24));
                page.hanging(&indent, &format!("{indent}  "), &self.narrator().tell(step));
                match step {
                    Move::Take(_) => depth += 1,
                    Move::Undo(_) => depth -= 1,
                    _ => {}
                }
            }
        });
        page.hanging("  ", "  ", match found {
            Some(true) => "Every operation that got an answer has its place.",
            Some(false) => "Nothing is left to try, so there is no such order.",
            None => "The walk stops here. The checker itself takes shortcuts, and goes on to the end.",
        });
    }
}
