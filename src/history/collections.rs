//! Histories of counters and sets. Both have `add` and `read`, and what the reads return tells them apart.

use itertools::Itertools;

use super::atom::{Atom, Spellings};
use super::calls::{Calls, refuse_stray_keys};
use super::caveat::Caveat;
use super::event::{Function, Payload};
use super::operations::{Call, Object, Operation, Operations};
use super::scanner::Scanner;
use super::{Hints, Mistake, Reading, Subject};

/// The items of a value that is spelt as a list or a set.
fn items(value: Atom, spellings: &mut Spellings) -> Option<Vec<Atom>> {
    let spelling = spellings.show(value);
    let inner = spelling.trim_start_matches(['#', ' ']).strip_prefix(['[', '(', '{'])?;
    let inner = format!("{} ", inner.strip_suffix([']', ')', '}'])?);
    let (mut scanner, mut items) = (Scanner::new(inner.as_bytes()), Vec::new());
    while !scanner.is_at_end() {
        items.push(scanner.atom(spellings).ok()?);
    }
    Some(items)
}

/// The event reader takes short lists apart. This gives them back whole.
fn whole(payload: &Payload, spellings: &mut Spellings) -> Atom {
    let show = |atom| spellings.show(atom);
    let spelling = match *payload {
        Payload::One(value) | Payload::Other(value) => return value,
        Payload::Two(first, second) => format!("[{} {}]", show(first), show(second)),
        Payload::KeyAndTwo(key, first, second) => {
            format!("[{} [{} {}]]", show(key), show(first), show(second))
        }
        // With any steps in it, the event would be a transaction's.
        Payload::Steps(_) => "[]".into(),
    };
    spellings.atom(spelling.as_bytes())
}

/// For a Jepsen history. Where the updates' values are pairs, every value is `[key value]`.
pub fn read(
    mut calls: Calls,
    mut spellings: Spellings,
    hints: Hints,
    warnings: &mut Vec<String>,
) -> Reading<Operations> {
    let (exchanges, mut all, mut nil_reads) = (calls.finish()?, Vec::new(), Caveat::default());
    let has_keys = exchanges
        .iter()
        .map(|exchange| &exchange.event)
        .any(|event| event.function != Function::Read && matches!(event.payload, Payload::Two(..)));
    for exchange in exchanges {
        let (event, mut key) = (&exchange.event, Atom::NIL);
        let mut value = whole(&event.payload, &mut spellings);
        if has_keys && value != Atom::NIL {
            let pair = items(value, &mut spellings).and_then(|all| all.into_iter().collect_tuple());
            (key, value) = pair.ok_or_else(|| {
                Mistake::at(event.line, "the :value is not [key value], as the others are")
            })?;
        }
        match event.function {
            Function::Read if value == Atom::NIL => nil_reads.note(event.line),
            Function::Read => all.push(exchange.operation(key, Call::Read(value))?),
            Function::Add => all.push(exchange.operation(key, Call::Add(value))?),
            _ => all.push(exchange.operation(key, Call::Remove(value))?),
        }
    }
    warnings.extend(nil_reads.warning("a read of nil says nothing, and is left out"));
    refuse_stray_keys(&all)?;
    interpret(Operations { all, spellings, ..Operations::default() }.sorted(), hints, items)
}

/// Decides which of the two a history is, and reads its values as that. `members` takes a set apart.
pub fn interpret(
    mut history: Operations,
    hints: Hints,
    members: impl Fn(Atom, &mut Spellings) -> Option<Vec<Atom>>,
) -> Reading<Operations> {
    let mut object_of = |op: &Operation| match op.call {
        Call::Remove(_) => Some(Subject::Set),
        Call::Read(value) if members(value, &mut history.spellings).is_some() => Some(Subject::Set),
        Call::Read(_) => Some(Subject::Counter),
        _ => None,
    };
    let found = history.all.iter().find_map(&mut object_of);
    let asked = hints.subject.filter(|_| hints.asks_for_collection());
    let has_amounts = history.all.iter().all(|op| op.call.value().as_number().is_some());
    let subject =
        asked.or(found).unwrap_or(if has_amounts { Subject::Counter } else { Subject::Set });
    Subject::settle(Some(subject), hints.subject)?;
    if subject == Subject::Counter {
        return counter(history, hints);
    }
    if hints.has_initial() {
        return Err(Mistake::new(
            "a set starts empty; in place of --initial, add its members first",
        ));
    }
    for at in 0..history.all.len() {
        let Operation { call: Call::Read(value), line, .. } = history.all[at] else { continue };
        let members = members(value, &mut history.spellings).ok_or_else(|| {
            Mistake::at(
                line,
                "a read of a set returns its members in brackets, such as [a b] or []",
            )
        })?;
        if !members.iter().all_unique() {
            return Err(Mistake::at(line, "this read has a member twice, which no set does"));
        }
        history.all[at].call = Call::Read(history.set_of(members));
    }
    Ok(Operations { object: Object::Set, initial: history.set_of([]), ..history })
}

fn counter(mut history: Operations, hints: Hints) -> Reading<Operations> {
    for op in &mut history.all {
        let spelling = history.spellings.show(op.call.value());
        op.call = match (op.call, Atom::parse_number(&spelling)) {
            (Call::Read(_), Some(value)) => Call::Read(value),
            (Call::Add(_), Some(amount)) => Call::Add(amount),
            (Call::Remove(_), _) => {
                return Err(Mistake::at(op.line, "a counter has no remove; add a negative amount"));
            }
            _ => {
                let message = format!(
                    "`{spelling}` is no whole number of up to 18 digits, as a counter's values are; for a set, put each read's members in brackets"
                );
                return Err(Mistake::at(op.line, message));
            }
        };
    }
    let initial = Atom::parse_number(hints.initial())
        .ok_or_else(|| Mistake::new("for a counter, --initial is a whole number"))?;
    Ok(Operations { object: Object::Counter, initial, ..history })
}
