//! What a setup has made: tables, sequences, and the safeguards to lift when staging a state.

use itertools::Itertools;

use super::connection::Connection;
use super::scratch::Scratch;
use crate::engine::staging::{self, ColumnFacts, Contents, StagedColumn, StagedTable, Staging};
use crate::engine::{Dialect, Draw, RowChange, TextRow};
use crate::error::Result;
use crate::sql::token::quote_name;

#[derive(Default)]
pub struct Survey {
    pub tables: Vec<StagedTable>,
    /// The SQL name and the step of each.
    sequences: Vec<(String, String)>,
    /// Statements that switch each off, and on again.
    safeguards: Vec<(String, String)>,
    /// Whether the role may set `session_replication_role`, which lifts them all at once.
    pub can_silence_triggers: bool,
    /// The tables on which row-level security holds for the lab's role too.
    under_policy: Vec<String>,
    /// The tables that have virtual columns, each with the expressions for its row.
    computed_rows: Vec<(String, String)>,
}

fn pairs(rows: Vec<TextRow>) -> Vec<(String, String)> {
    rows.into_iter()
        .map(|row| row.into_iter().flatten().collect_tuple().unwrap_or_default())
        .collect()
}

impl Survey {
    pub async fn take(monitor: &Connection, scratch: &Scratch) -> Result<Self> {
        let ask = async |sql| monitor.rows(&scratch.fill(sql)).await;
        let fact = |row: TextRow| {
            let (table_sql_name, table_name, column, computed, key_place) =
                row.into_iter().collect_tuple()?;
            let column = column.map(|name| {
                (
                    name.clone(),
                    StagedColumn {
                        sql_name: quote_name(&name),
                        computed: computed.as_deref() == Some("t"),
                        contents: Contents::Text,
                    },
                )
            });
            Some(ColumnFacts {
                table_sql_name: table_sql_name?,
                table_name: table_name?,
                column,
                key_place: key_place.and_then(|place| place.parse().ok()),
            })
        };
        let columns = ask(include_str!("../../../sql/postgres/columns.sql")).await?;
        let sequences = ask(include_str!("../../../sql/postgres/sequences.sql")).await?;
        let safeguards = ask(include_str!("../../../sql/postgres/safeguards.sql")).await?;
        let computed_rows = ask(include_str!("../../../sql/postgres/virtual_columns.sql")).await?;
        let silencing = "SELECT set_config('session_replication_role', 'replica', true)";
        let under_policy = scratch.fill(include_str!("../../../sql/postgres/under_policy.sql"));
        Ok(Self {
            tables: staging::gather(columns.into_iter().filter_map(fact).collect()),
            sequences: pairs(sequences),
            safeguards: pairs(safeguards),
            computed_rows: pairs(computed_rows),
            can_silence_triggers: monitor.attempt(silencing).await?.is_ok(),
            under_policy: monitor.values(&under_policy).await?,
        })
    }

    pub fn hides_rows(&self, table: &StagedTable) -> bool {
        self.under_policy.contains(&table.sql_name)
    }

    /// Triggers fire in the order of their names, and this one should see a row before any other
    /// can change it again.
    pub fn write_log(&self, scratch: &Scratch) -> String {
        let trigger = |(number, table): (usize, &StagedTable)| {
            let on = &table.sql_name;
            let computed = self.computed_rows.iter().find(|(name, _)| name == on);
            let row = computed
                .map_or(String::new(), |(_, row)| format!(", {}", Dialect::Postgres.quote(row)));
            format!(
                "CREATE TRIGGER \"!isolab\" AFTER INSERT OR UPDATE OR DELETE ON {on} FOR EACH ROW EXECUTE FUNCTION {}.isolab_log_write({number}{row});",
                scratch.schema()
            )
        };
        scratch.fill(include_str!("../../../sql/postgres/write_log.sql"))
            + &self.tables.iter().enumerate().map(trigger).join("")
    }

    pub fn staging(&self, changes: &[RowChange]) -> String {
        let at_once = [["replica", "DEFAULT"]
            .map(|role| format!("SET LOCAL session_replication_role = {role}"))
            .into()];
        let safeguards = if self.can_silence_triggers { &at_once[..] } else { &self.safeguards };
        let (off, on): (Vec<String>, Vec<String>) =
            safeguards.iter().filter(|_| !changes.is_empty()).cloned().unzip();
        [vec!["BEGIN".into()], off, self.statements(&self.tables, changes), on].concat().join(";\n")
    }

    pub async fn counters(&self, monitor: &Connection) -> Result<Vec<Draw>> {
        if self.sequences.is_empty() {
            return Ok(Vec::new());
        }
        let next = |(name, step): &(String, String)| {
            format!("(SELECT last_value::numeric + is_called::int * {step} FROM {name})")
        };
        // A step may have dropped one, or locked it. Then nothing is pinned.
        let asked = monitor
            .attempt(&format!(
                "SET LOCAL lock_timeout = 50; SELECT {}",
                self.sequences.iter().map(next).join(", ")
            ))
            .await?;
        let values = asked.into_iter().flat_map(|answer| answer.rows).flatten().flatten();
        Ok(values
            .enumerate()
            .map(|(counter, value)| Draw { counter, value: value.parse().unwrap_or(i64::MAX) })
            .collect())
    }

    /// Statements that will set each sequence to where it stands now.
    pub async fn sequences_as_now(&self, monitor: &Connection) -> Result<Vec<String>> {
        let setting = |(name, _): &(String, String)| {
            format!(
                "SELECT format('SELECT setval(%L, %s, %L)', {}, last_value, is_called) FROM {name}",
                Dialect::Postgres.quote(name)
            )
        };
        monitor.values(&self.sequences.iter().map(setting).join(";")).await
    }

    pub async fn pin(&self, monitor: &Connection, draws: &[Draw]) -> Result<()> {
        for draw in draws {
            let name = Dialect::Postgres.quote(&self.sequences[draw.counter].0);
            monitor.rows(&format!("SELECT setval({name}, {}, false)", draw.value)).await?;
        }
        Ok(())
    }
}

impl Staging for Survey {
    fn literal(&self, _: &StagedColumn, text: &str) -> String {
        Dialect::Postgres.quote(text)
    }

    fn prints_as(&self, column: &StagedColumn, text: &str) -> String {
        format!("concat({}) = {}", column.sql_name, self.literal(column, text))
    }

    fn delete_one(&self, table: &StagedTable, condition: &str) -> String {
        let table = &table.sql_name;
        format!(
            "DELETE FROM ONLY {table} WHERE ctid = (SELECT ctid FROM ONLY {table} WHERE {condition} LIMIT 1)"
        )
    }

    fn insert(&self, table: &str, columns: &str, rows: &str) -> String {
        format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE VALUES {rows}")
    }
}
