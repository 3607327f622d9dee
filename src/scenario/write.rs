//! Writing scenarios out again, in another order or from another spelling.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::files::Source;
use super::{Rules, Scenario, Spec, Statement, StepId, Turn, parse};
use crate::engine::SessionId;
use crate::error::{Error, Result, SourceFile};
use crate::sql::command::Command;

impl Scenario {
    pub fn with_rules(&self, rules: Rules) -> Arc<Self> {
        Arc::new(Self { rules, ..self.clone() })
    }

    /// A whole scenario that has just these steps and cues, in this order.
    pub fn in_turns(&self, turns: &[Turn]) -> Result<Arc<Self>> {
        self.written_with(turns.iter().map(|turn| match *turn {
            Turn::Step(step) => (self.steps[step].session, &*self.steps[step].text),
            Turn::Cue(session, cue) => (Some(session), cue.word()),
        }))
    }

    pub fn with_text(&self, text: String) -> Result<Arc<Self>> {
        parse::scenario(
            &self.name,
            Arc::new(SourceFile { name: self.file.name.clone(), text }),
            self.includes.clone(),
        )
        .map(Arc::new)
    }

    /// A whole scenario that has just these steps, in this order.
    pub fn rescheduled(&self, steps: &[StepId]) -> Result<Arc<Self>> {
        self.in_turns(&steps.iter().copied().map(Turn::Step).collect_vec())
    }

    /// The same scenario, with a line and a label for each step.
    pub fn with_steps_apart(&self) -> Result<Arc<Self>> {
        self.written_with(self.steps.iter().map(|step| (step.session, &*step.text)))
    }

    /// The same scenario as a text that statements can be added to: with labels, and with the rules
    /// that came from flags.
    pub fn with_labels(self: &Arc<Self>) -> Result<Arc<Self>> {
        if self.is_tagged || self.with_text(self.file.text.clone())?.rules != self.rules {
            self.with_steps_apart()
        } else {
            Ok(self.clone())
        }
    }

    pub(super) fn label(&self, session: Option<SessionId>) -> String {
        // A spec may quote any name at all.
        let name =
            self.session_name(session).replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        let on_replica = session.is_some_and(|session| self.sessions[session].on_replica);
        if on_replica { name + "@replica" } else { name }
    }

    /// The codes on which this session retries, or with `None` all sessions.
    pub(super) fn retried(&self, who: Option<SessionId>) -> Option<String> {
        let own = self.rules.retries.iter().filter(|(session, _)| *session == who);
        Some(own.map(|(_, code)| code).join(", ")).filter(|codes| !codes.is_empty())
    }

    fn written_with<'s>(
        &self,
        steps: impl Iterator<Item = (Option<SessionId>, &'s str)>,
    ) -> Result<Arc<Self>> {
        let mut text = format!("-- {}\n", self.title().split_whitespace().join(" "));
        let lesson = Some(&self.heading.lesson)
            .filter(|lesson| !lesson.is_empty())
            .map(|lesson| format!("Lesson: {lesson}"));
        for paragraph in
            [&self.heading.story].into_iter().chain(&lesson).filter(|text| !text.is_empty())
        {
            text.extend(
                textwrap::wrap(
                    paragraph,
                    textwrap::Options::new(96).word_splitter(textwrap::WordSplitter::NoHyphenation),
                )
                .iter()
                .map(|line| format!("-- {line}\n")),
            );
        }
        // A pasted dump is known by being the start of its file.
        if self
            .includes
            .known
            .iter()
            .flat_map(|(sources, _)| sources)
            .any(|source| matches!(source, Source::Pasted(_)))
        {
            text.clear();
        }
        text += &self.setup_text;
        text.extend(self.invariants.iter().map(|invariant| {
            format!("\n-- {}\ninvariant: {};\n", invariant.name, invariant.query.sql.text)
        }));
        text.push('\n');
        text.extend(self.rules.unit.map(|unit| format!("UNIT {};\n", unit.word())));
        text.extend(self.retried(None).map(|codes| format!("RETRY ON {codes};\n")));
        let mut begun = BTreeSet::new();
        for (session, sql) in steps {
            let label = self.label(session);
            let is_first = session.is_some() && begun.insert(session);
            let own_retries = self.retried(session).filter(|_| is_first);
            text.extend(own_retries.map(|codes| format!("{label}: RETRY ON {codes};\n")));
            text += &format!("{label}: {sql};\n");
        }
        self.with_text(text)
    }
}

impl Spec {
    /// Its sessions as a scenario, and how many of that scenario's first steps are their setups.
    pub fn as_scenario(&self) -> Result<(Arc<Scenario>, usize)> {
        let labels = self.base.sessions.indices().map(|session| self.base.label(Some(session)));
        if let Some(label) = labels.duplicates().next() {
            return Err(Error::new(format!("two sessions would both be `{label}` in a scenario"))
                .help("give one of them another name"));
        }
        let lines = self.lines();
        let prelude = lines.iter().take_while(|line| line.step.is_none()).count();
        Ok((self.base.written_with(lines.iter().map(|line| (line.session, line.sql)))?, prelude))
    }

    /// The names of its steps, for an order of that scenario's. There are none if the order has a
    /// cue, breaks up a step of several statements, or has a teardown before a step.
    pub fn permutation(&self, turns: &[Turn]) -> Option<Vec<&str>> {
        let lines = self.lines();
        let order: Vec<StepId> = turns.iter().map(|turn| turn.step()).collect::<Option<_>>()?;
        let played = order.iter().map(|at| lines[at.index()].step).skip_while(Option::is_none);
        let mut played = played.dedup().collect_vec();
        played.pop_if(|last| last.is_none());
        let steps: Vec<StepId> = played.into_iter().collect::<Option<_>>()?;
        let names = steps.iter().filter_map(|step| self.base.steps[*step].name());
        steps.iter().all_unique().then(|| names.collect())
    }

    fn lines(&self) -> Vec<Line<'_>> {
        let (base, mut lines) = (&self.base, Vec::new());
        let Some(fixture) = &base.fixture else { return lines };
        for (session, setup) in fixture.session_setups.iter_enumerated() {
            lines.extend(setup.iter().map(|statement| Line::outside_steps(session, statement)));
        }
        for (session, setup) in fixture.session_setups.iter_enumerated() {
            let mut in_block = setup.iter().fold(false, is_in_block_after);
            for at in base.program(session) {
                let statements = base.steps[at].statements();
                let is_implicit_block = statements.len() > 1
                    && !in_block
                    && !statements.iter().any(|sent| matches!(sent.command, Command::Begin(_)));
                in_block = statements.iter().fold(in_block, is_in_block_after);
                let block = itertools::chain!(
                    is_implicit_block.then_some("BEGIN"),
                    statements.iter().map(|statement| &*statement.sql.text),
                    is_implicit_block.then_some("COMMIT"),
                );
                lines.extend(block.map(|sql| Line { session: Some(session), step: Some(at), sql }));
            }
            // Any other teardown only tidies up, and what is left open is rolled back anyway.
            let teardown = &fixture.session_teardowns[session];
            if teardown.iter().any(|sent| matches!(sent.command, Command::Commit { .. })) {
                lines.extend(teardown.iter().map(|sent| Line::outside_steps(session, sent)));
            }
        }
        lines
    }
}

fn is_in_block_after(in_block: bool, statement: &Statement) -> bool {
    match statement.command {
        Command::Begin(_) => true,
        Command::Commit { chain } | Command::Rollback { chain } => chain,
        _ => in_block,
    }
}

/// A statement of a spec, as a step of its scenario.
struct Line<'a> {
    session: Option<SessionId>,
    /// `None` for a session's setup or teardown.
    step: Option<StepId>,
    sql: &'a str,
}

impl<'a> Line<'a> {
    fn outside_steps(session: SessionId, statement: &'a Statement) -> Self {
        Self { session: Some(session), step: None, sql: &statement.sql.text }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::scenario::Script;
    use crate::testing::seeded;

    const STEPS: [&str; 6] = [
        "BEGIN",
        "SELECT n AS \"a: b\", ';' FROM t",
        "IF :n > 0 THEN UPDATE t SET n = :n::int -- why\n WHERE true",
        "ASSERT :error IS NULL",
        "IF :row_count = 0 THEN RETRY",
        "COMMIT",
    ];

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn steps_that_are_written_in_any_order_are_read_back_in_it(
            (steps, order) in prop::collection::vec((prop::sample::select(&["a", "bob", "c3"][..]), prop::sample::select(&STEPS[..])), 1..9)
                .prop_flat_map(|steps| (Just(steps.clone()), Just((0..steps.len()).map(StepId::new).collect_vec()).prop_shuffle())),
        ) {
            let text = steps.iter().map(|(session, step)| format!("{session}: {step};\n")).join("");
            let scenario = Script::parse("s", "s", &format!("CREATE TABLE t (n int);\n{text}")).and_then(|script| script.into_scenario("")).unwrap();
            let written = scenario.rescheduled(&order).unwrap();
            let read = written.steps.iter().map(|step| (written.session_name(step.session), &*step.text)).collect_vec();
            prop_assert_eq!(read, order.iter().map(|step| steps[step.index()]).collect_vec());
        }
    }
}
