//! A history's witnesses in words.

use itertools::Itertools;

use crate::check::transactions::{Basis, KeyOrders, Succession, Violation, Witness};
use crate::check::{Anomaly, Edge, EdgeKind, Order};
use crate::history::{Action, Atom, OpId, Transactions, TxnId, Workload};
use crate::report::layout::proof::{Arrow, Proof};
use crate::report::words;

const ELEMENTS_SHOWN: usize = 6;

#[derive(Clone, Copy)]
pub struct Narrator<'a>(pub &'a Transactions);

impl Narrator<'_> {
    pub fn name(self, txn: TxnId) -> String {
        format!("T{}", self.0.txn(txn).index)
    }

    fn who(self, op: OpId) -> String {
        self.name(self.0.op(op).txn)
    }

    fn show(self, atom: Atom) -> String {
        words::shorten(&self.0.spellings.show(atom), 60)
    }

    pub fn key(self, op: OpId) -> String {
        self.0.spellings.show(self.0.keys[self.0.op(op).key as usize])
    }

    fn is_list(self) -> bool {
        self.0.workload == Workload::ListAppend
    }

    /// What was written or read. Of a long list, only the end.
    fn value(self, op: OpId) -> String {
        match self.0.op(op).action {
            Action::Read(Atom::NIL) if self.is_list() => "[]".into(),
            Action::Write(value) | Action::Read(value) => self.show(value),
            Action::Unanswered => "?".into(),
            Action::ReadList { .. } => self.list_through(op, usize::MAX),
        }
    }

    /// The few elements up to this index, with dots for the others.
    fn list_through(self, op: OpId, last: usize) -> String {
        let list = self.0.list(op);
        let end = list.len().min(last.saturating_add(1));
        let start = end.saturating_sub(ELEMENTS_SHOWN);
        let dots = |is_cut: bool| is_cut.then(|| "…".to_owned()).into_iter();
        let shown = list[start..end].iter().map(|value| self.show(*value));
        format!("[{}]", dots(start > 0).chain(shown).chain(dots(end < list.len())).join(" "))
    }

    fn is_write(self, op: OpId) -> bool {
        matches!(self.0.op(op).action, Action::Write(_))
    }

    /// `read key 3 as [1 2]`, `appended 4 to key 3`
    fn deed(self, op: OpId) -> String {
        let (key, value) = (words::shorten(&self.key(op), 60), self.value(op));
        match (self.is_write(op), self.is_list()) {
            (false, _) => format!("read key {key} as {value}"),
            (true, true) => format!("appended {value} to key {key}"),
            (true, false) => format!("wrote {value} to key {key}"),
        }
    }

    fn did(self, op: OpId) -> String {
        format!("{} {}", self.who(op), self.deed(op))
    }

    /// The same, with the place in the file.
    fn cited(self, op: OpId) -> String {
        format!("{} (line {}) {}", self.who(op), self.0.txn_of(op).line, self.deed(op))
    }

    fn in_full(self, txn: TxnId) -> String {
        let about = self.0.txn(txn);
        let step = |op: OpId| {
            let verb = if !self.is_write(op) {
                "r"
            } else if self.is_list() {
                "append"
            } else {
                "w"
            };
            format!("[{verb} {} {}]", self.key(op), self.value(op))
        };
        let steps = words::shorten(&about.ops.clone().take(20).map(step).join(" "), 200);
        format!("{} (line {}): {steps}", self.name(txn), about.line)
    }

    fn edge(self, edge: Edge, ops: Option<[OpId; 2]>) -> String {
        let (from, to) = (self.name(edge.from as TxnId), self.name(edge.to as TxnId));
        let reason = match (edge.kind, ops) {
            (EdgeKind::Ww, Some([a, b])) => {
                format!("{}, and {to} put {} after it", self.did(a), self.value(b))
            }
            (EdgeKind::Wr, Some([a, b])) => {
                format!("{}, and {to} read it as {}", self.did(a), self.value(b))
            }
            (EdgeKind::Rw, Some([a, b])) => format!(
                "{}, and so missed the {} that {to} {}",
                self.did(a),
                self.value(b),
                if self.is_list() { "appended" } else { "wrote later" }
            ),
            (EdgeKind::Process, _) => {
                let process = self.0.processes[self.0.all[edge.from].process as usize];
                format!("process {} ran {from} and then {to}", self.show(process))
            }
            _ => format!("{from} ended before {to} began"),
        };
        format!("{reason}, so {from} must come first.")
    }

    fn bad_read(self, anomaly: Anomaly, read: OpId, value: Atom, other: Option<OpId>) -> String {
        let (reader, shown) = (self.cited(read), self.show(value));
        let Some(other) = other else {
            return format!("{reader}, but no transaction wrote {shown} there.");
        };
        let (other_name, cited) = (self.who(other), self.cited(other));
        match anomaly {
            Anomaly::AbortedRead => format!("{reader}. But {cited}, and aborted."),
            Anomaly::IntermediateRead => {
                format!("{reader}. But {cited}, and wrote that key again before it committed.")
            }
            Anomaly::DirtyUpdate => format!(
                "{reader}, where the committed {shown} comes after an aborted write: {cited}."
            ),
            Anomaly::DuplicateElements => format!(
                "{reader}, which holds {shown} twice, though {other_name} appended it once."
            ),
            Anomaly::FutureRead => format!("{reader}, and only afterwards {}.", self.deed(other)),
            Anomaly::LostUpdate => format!(
                "{cited}, and so did {} (line {}). Both then wrote that key and committed, so one wrote without seeing the other.",
                self.who(read),
                self.0.txn_of(read).line
            ),
            Anomaly::Internal => format!("{cited}, but then it {}.", self.deed(read)),
            _ if self.is_write(other) => format!(
                "{reader}, which has {shown} without an earlier append of the same transaction before it: {cited}."
            ),
            _ => {
                let fork = self
                    .0
                    .list(read)
                    .iter()
                    .zip(self.0.list(other))
                    .take_while(|(a, b)| a == b)
                    .count();
                let view = |op: OpId| {
                    format!(
                        "{} (line {}) read {}",
                        self.who(op),
                        self.0.txn_of(op).line,
                        self.list_through(op, fork)
                    )
                };
                format!(
                    "On key {}, {}, and {}. A list only grows, but neither begins with the other.",
                    self.key(read),
                    view(read),
                    view(other)
                )
            }
        }
    }

    fn succession(self, Succession { earlier, later, order }: Succession) -> String {
        let Some(earlier) = earlier else {
            return format!(
                "nil comes before {}, since every key starts as nil.",
                self.value(later)
            );
        };
        let link = match order {
            Order::Data => "and then",
            Order::Process => "and later, in the same process,",
            Order::Realtime => "and after it had ended,",
        };
        format!(
            "{} comes before {}: {}, {link} {}.",
            self.value(earlier),
            self.value(later),
            self.cited(earlier),
            self.cited(later)
        )
    }

    pub fn proof(self, finding: &Violation) -> Proof {
        let times = finding
            .count
            .filter(|count| *count > 1)
            .map_or(String::new(), |count| format!(" (one of {count})"));
        let title = format!("{}: {}{times}", finding.anomaly, finding.anomaly.plain_name());
        let mut proof = Proof { title, arrows: Vec::new(), remarks: Vec::new() };
        match &finding.witness {
            Witness::Cycle(cycle) => proof.arrows.extend(cycle.iter().map(|(edge, ops)| Arrow {
                from: self.in_full(edge.from as TxnId),
                name: self.name(edge.from as TxnId),
                kind: edge.kind,
                label: edge.kind.name().into(),
                sentence: self.edge(*edge, *ops),
            })),
            Witness::Read { read, value, other } => {
                proof.remarks.push(self.bad_read(finding.anomaly, *read, *value, *other))
            }
            Witness::Versions(cycle) => {
                proof.remarks.extend(cycle.iter().take(12).map(|step| self.succession(*step)));
                proof.remarks.extend(
                    (cycle.len() > 12)
                        .then(|| format!("{} more steps lead back.", cycle.len() - 12)),
                );
            }
        }
        proof.remarks.extend(match finding.basis {
            Basis::Given | Basis::EveryCase(_, 1) => None,
            Basis::EveryCase(model, cases) => Some(format!(
                "The writes may have taken effect in any of {cases} orders, and each breaks {}. This is the mildest case.",
                model.name
            )),
            Basis::Implied(orders) => {
                let source = match orders {
                    KeyOrders { linearizable: true, .. } => "real time",
                    KeyOrders { sequential: true, .. } => "each process's order",
                    _ => "what each writer had read",
                };
                Some(format!("This takes the order of a key's values from {source}, as the model requires."))
            }
        });
        proof
    }
}
