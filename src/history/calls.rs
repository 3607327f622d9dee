//! From Knossos's events to operations: pairing each call with its answer.

use rustc_hash::FxHashMap;

use super::atom::Atom;
use super::caveat::Caveat;
use super::event::{Event, Function, Payload};
use super::operations::{Call, Object, Operation, Operations, Time};
use super::{Mistake, Outcome, Reading};

const FREE: Atom = Atom::number(0);
const HELD: Atom = Atom::number(1);

#[derive(Default)]
pub struct Calls {
    /// Each process's invocation, with its time.
    open: FxHashMap<Atom, (Event, Time)>,
    all: Vec<Operation>,
    events: i64,
    /// The first line that only a register's history could have, and the first for a mutex.
    first_lines: [Option<u32>; 2],
    /// It matters only if the file turns out to be a history of this kind.
    mistake: Option<Mistake>,
    unasked_keys: Caveat,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.events == 0
    }

    pub fn accept(&mut self, event: &Event, process: Atom) {
        self.events += 1;
        if self.mistake.is_none() {
            self.mistake = self.pair(event, process, Time::ticks(self.events)).err();
        }
    }

    fn pair(&mut self, event: &Event, process: Atom, now: Time) -> Reading<()> {
        let is_mutex = matches!(event.function, Function::Acquire | Function::Release);
        self.first_lines[usize::from(is_mutex)].get_or_insert(event.line);
        let refuse = |message: String| Err(Mistake::at(event.line, message));
        match (event.outcome, self.open.remove(&process)) {
            (None, None) => _ = self.open.insert(process, (event.clone(), now)),
            (None, Some((open, _))) => {
                return refuse(format!(
                    "this process still awaits an answer to line {}",
                    open.line
                ));
            }
            (Some(Outcome::Ok), None) => {
                return refuse("this has no :invoke, so it is not known when it began".into());
            }
            (Some(_), Some((open, _))) if open.function != event.function => {
                return refuse(format!("this answers line {}, which has another :f", open.line));
            }
            (Some(Outcome::Ok), Some((open, start))) => {
                let has_value =
                    event.function == Function::Read || open.payload == Payload::One(Atom::NIL);
                if open.payload == Payload::One(Atom::NIL)
                    && event.function == Function::Read
                    && matches!(event.payload, Payload::Two(..))
                {
                    self.unasked_keys.note(event.line);
                }
                let key = if open.key == Atom::NIL { event.key } else { open.key };
                self.end(
                    process,
                    &Event { key, ..if has_value { event.clone() } else { open } },
                    start,
                    now,
                )?;
            }
            (Some(Outcome::Unknown), Some((open, start))) => {
                self.end(process, &open, start, Time::NEVER)?
            }
            (Some(_), _) => {}
        }
        Ok(())
    }

    fn end(&mut self, client: Atom, event: &Event, start: Time, end: Time) -> Reading<()> {
        let (key, value) = match event.payload {
            Payload::Two(key, value) => (key, Some(value)),
            Payload::One(value) => (Atom::NIL, Some(value)),
            _ => (Atom::NIL, None),
        };
        let (key, call) = match (event.function, &event.payload, value) {
            (Function::Read, ..) if end == Time::NEVER => return Ok(()),
            (Function::Read, _, Some(value)) => (key, Call::Read(value)),
            (Function::Write, _, Some(value)) => (key, Call::Write(value)),
            (Function::Cas, &Payload::Two(old, new), _) => (Atom::NIL, Call::Swap { old, new }),
            (Function::Cas, &Payload::KeyAndTwo(key, old, new), _) => {
                (key, Call::Swap { old, new })
            }
            (Function::Acquire, ..) => (key, Call::Swap { old: FREE, new: HELD }),
            (Function::Release, ..) => (key, Call::Swap { old: HELD, new: FREE }),
            (Function::Cas, ..) => {
                return Err(Mistake::at(
                    event.line,
                    "the :value is not [old new] or [key [old new]]",
                ));
            }
            _ => {
                return Err(Mistake::at(
                    event.line,
                    "the :value is not a plain value or [key value]",
                ));
            }
        };
        if key != Atom::NIL && event.key != Atom::NIL {
            return Err(Mistake::at(event.line, "this has a :key, and a key in its :value too"));
        }
        let key = if key == Atom::NIL { event.key } else { key };
        self.all.push(Operation { client, key, call, start, end, line: event.line });
        Ok(())
    }

    /// Also gives the object, if anything in the history shows it.
    pub fn finish(
        mut self,
        initial: Atom,
        warnings: &mut Vec<String>,
    ) -> Reading<(Operations, Option<Object>)> {
        self.mistake.take().map_or(Ok(()), Err)?;
        let mut open: Vec<_> = std::mem::take(&mut self.open).into_iter().collect();
        open.sort_by_key(|(_, (_, start))| *start);
        for (process, (event, start)) in open {
            self.end(process, &event, start, Time::NEVER)?;
        }
        // As in Knossos, a read of nil is one whose value is not known.
        let mut nil_reads = Caveat::default();
        self.all
            .extract_if(.., |op| initial != Atom::NIL && op.call == Call::Read(Atom::NIL))
            .for_each(|op| nil_reads.note(op.line));
        warnings.extend(nil_reads.warning("a read of nil matches any value, as in Knossos; if the register starts empty, pass --initial nil"));
        warnings.extend(
            self.unasked_keys
                .warning("a read that names no key returns a pair, which is taken as [key value]"),
        );
        let first = |has_key| self.all.iter().find(|op| (op.key != Atom::NIL) == has_key);
        if let Some((keyed, bare)) = first(true).zip(first(false)) {
            let (keyed, bare) = (keyed.line, bare.line);
            return Err(Mistake::new(format!(
                "line {keyed} names a key, and line {bare} does not"
            )));
        }
        let (object, initial) = match self.first_lines {
            [Some(register), Some(mutex)] => {
                return Err(Mistake::new(format!(
                    "line {register} uses a register, and line {mutex} a mutex"
                )));
            }
            [None, Some(_)] => (Some(Object::Mutex), FREE),
            [register, None] => (register.map(|_| Object::Register), initial),
        };
        let operations = Operations {
            object: object.unwrap_or_default(),
            all: self.all,
            initial,
            ..Operations::default()
        };
        Ok((operations.sorted(), object))
    }
}
