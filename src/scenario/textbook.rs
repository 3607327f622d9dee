//! A textbook schedule as SQL. Each item is a row, and holds the name of whoever wrote it last.

use std::sync::Arc;

use itertools::Itertools;

use super::{Scenario, parse};
use crate::error::{Result, SourceFile};
use crate::history::{Schedule, Verb};

pub fn scenario(name: &str, file: &Arc<SourceFile>) -> Result<Scenario> {
    let schedule = Schedule::parse(file)?;
    let acts = &schedule.acts;
    let items = acts.iter().map(|act| &act.item).filter(|item| !item.is_empty()).unique();
    let mut text = format!(
        "-- {}\nCREATE TABLE items (item varchar(30) PRIMARY KEY, writer varchar(30));\nINSERT INTO items VALUES {};\n\n",
        (0..acts.len()).map(|at| schedule.spell(at)).join(" "),
        items.map(|item| format!("('{item}', 'initial')")).join(", ")
    );
    for (at, act) in acts.iter().enumerate() {
        let (txn, item) = (schedule.name(act.txn), &act.item);
        let earlier = || acts[..at].iter().filter(|other| other.txn == act.txn);
        if earlier().next().is_none() {
            text += &format!("{txn}: BEGIN;\n");
        }
        let sql = match act.verb {
            Verb::Begin => continue,
            Verb::Read => format!("SELECT writer FROM items WHERE item = '{item}'"),
            Verb::Write => {
                let rewrites = earlier()
                    .filter(|other| other.verb == Verb::Write && other.item == *item)
                    .count();
                let again =
                    if rewrites > 0 { format!(" ({})", rewrites + 1) } else { String::new() };
                format!("UPDATE items SET writer = '{txn}{again}' WHERE item = '{item}'")
            }
            Verb::Commit => "COMMIT".into(),
            Verb::Abort => "ROLLBACK".into(),
        };
        text += &format!("{txn}: {sql};\n");
    }
    text.extend(
        schedule.unfinished().into_iter().map(|txn| format!("{}: COMMIT;\n", schedule.name(txn))),
    );
    let scenario = parse::scenario(
        name,
        Arc::new(SourceFile { name: file.name.clone(), text }),
        Default::default(),
    )?;
    Ok(Scenario { textbook: Some(Arc::new(schedule)), ..scenario })
}
