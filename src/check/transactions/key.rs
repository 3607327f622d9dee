//! All that a history did to one key.

use rustc_hash::FxHashMap;

use crate::history::{Action, Atom, Mistake, OpId, Outcome, Reading, Transactions, TxnId};

/// The history's operations, sorted by key and otherwise in their order.
pub struct ByKey {
    starts: Vec<u32>,
    ops: Vec<OpId>,
}

impl ByKey {
    pub fn new(history: &Transactions) -> Self {
        let mut starts = vec![0u32; history.keys.len() + 2];
        history.ops.iter().for_each(|op| starts[op.key as usize + 2] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut ops = vec![0; history.ops.len()];
        for (id, op) in history.ops.iter().enumerate() {
            let next = &mut starts[op.key as usize + 1];
            ops[*next as usize] = id as OpId;
            *next += 1;
        }
        Self { starts, ops }
    }

    pub fn ops(&self, key: usize) -> &[OpId] {
        &self.ops[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Write {
    pub op: OpId,
    pub txn: TxnId,
    pub value: Atom,
    pub outcome: Outcome,
    /// False where its transaction went on to write the key again.
    pub is_final: bool,
}

/// Loaded with one key after another, to keep its memory.
pub struct Key<'a> {
    pub history: &'a Transactions,
    ops: &'a [OpId],
    pub writes: Vec<Write>,
    by_value: FxHashMap<Atom, u32>,
}

impl<'a> Key<'a> {
    pub fn new(history: &'a Transactions) -> Self {
        Self { history, ops: &[], writes: Vec::new(), by_value: FxHashMap::default() }
    }

    pub fn load(&mut self, ops: &'a [OpId]) -> Reading<()> {
        let history = self.history;
        self.ops = ops;
        self.writes.drain(..).for_each(|write| _ = self.by_value.remove(&write.value));
        for &op in ops {
            let (txn, Action::Write(value)) = (history.op(op).txn, history.op(op).action) else {
                continue;
            };
            let twin = self.by_value.insert(value, self.writes.len() as u32);
            if twin.is_some() || value == Atom::NIL {
                return Err(self.ambiguity(op, value, twin));
            }
            if let Some(previous) = self.writes.last_mut() {
                previous.is_final = previous.txn != txn;
            }
            let outcome = history.txn(txn).outcome;
            self.writes.push(Write { op, txn, value, outcome, is_final: true });
        }
        Ok(())
    }

    fn ambiguity(&self, op: OpId, value: Atom, twin: Option<u32>) -> Mistake {
        let history = self.history;
        let key = history.keys[history.op(op).key as usize];
        let (key, value) = (history.spellings.show(key), history.spellings.show(value));
        let clash = twin.map_or("is also the first state of".into(), |twin| {
            let line = history.txn(self.writes[twin as usize].txn).line;
            format!("was already written, on line {line}, to")
        });
        let message = format!("{value} {clash} key {key}, so a read of it names no one writer");
        Mistake::at(history.txn_of(op).line, message)
    }

    /// An index into `writes`.
    pub fn writer_of(&self, value: Atom) -> Option<usize> {
        self.by_value.get(&value).map(|at| *at as usize)
    }

    /// Each transaction's operations on the key.
    pub fn visits(&self) -> impl Iterator<Item = (TxnId, &'a [OpId])> + use<'a> {
        let history = self.history;
        let txn = move |op: &OpId| history.op(*op).txn;
        self.ops.chunk_by(move |a, b| txn(a) == txn(b)).map(move |ops| (txn(&ops[0]), ops))
    }
}
