//! The log of writes: triggers append each row to a user variable, which is read after the statement.

use itertools::Itertools;

use super::Mysql;
use super::connection::Connection;
use crate::engine::RowChange;
use crate::engine::staging::{Contents, StagedColumn};
use crate::error::Result;
use crate::sql::value::collation::show_bytes;

impl Mysql {
    /// Returns why there can be no log, if there cannot.
    pub(super) async fn start_write_log(&mut self) -> Result<Option<String>> {
        let sql = self.fill(include_str!("../../../sql/mysql/obstacles.sql"));
        let obstacle = self.monitor.value(&sql).await?;
        if !obstacle.is_empty() {
            return Ok(Some(obstacle));
        }
        for ((number, table), event) in
            self.tables.iter().enumerate().cartesian_product(["INSERT", "UPDATE", "DELETE"])
        {
            let cells = |image: &str, is_absent: bool| {
                let cell = |column: &StagedColumn| {
                    let value = format!("{image}.{}", column.sql_name);
                    let shown = match column.contents {
                        Contents::Text => format!("hex(convert(concat({value}) USING utf8mb4))"),
                        Contents::Bytes => format!("concat(':', hex({value}))"),
                        Contents::Bits => format!("hex(concat({value} + 0))"),
                    };
                    format!("ifnull({shown}, 'N')")
                };
                if is_absent {
                    "'-'".to_owned()
                } else {
                    format!("concat_ws(',', {})", table.columns.iter().map(cell).join(", "))
                }
            };
            let trigger = include_str!("../../../sql/mysql/write_log.sql")
                .replace("{event}", event)
                .replace("{number}", &number.to_string());
            let trigger = trigger
                .replace("{old}", &cells("OLD", event == "INSERT"))
                .replace("{new}", &cells("NEW", event == "DELETE"))
                .replace("{table}", &table.sql_name);
            if let Err(refusal) = self.monitor.attempt(&trigger).await? {
                let needs = match refusal.error.native_code {
                    Some(1419) => {
                        "with the binary log on, they need GRANT SUPER ON *.* or log_bin_trust_function_creators=1"
                    }
                    _ => "they need GRANT TRIGGER ON `isolab\\_scratch\\_%`.*",
                };
                return Ok(Some(format!("the server refused the write log's triggers: {needs}")));
            }
        }
        Ok(None)
    }
}

impl Connection {
    pub(super) async fn take_log(&mut self) -> Result<Vec<RowChange>> {
        let log = self.value("SELECT cast(@isolab_log AS char); SET @isolab_log = NULL").await?;
        let cell = |logged: &str| match logged.strip_prefix(':') {
            Some(digits) => hex::decode(digits).ok().map(|bytes| show_bytes(&bytes)),
            None => {
                hex::decode(logged).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            }
        };
        let row = |cells: &str| (cells != "-").then(|| cells.split(',').map(cell).collect());
        let change = |entry: &str| {
            let (table, old, new) = entry.split('/').collect_tuple()?;
            Some(RowChange { table: table.parse().ok()?, old: row(old), new: row(new) })
        };
        Ok(log.split(';').filter_map(change).collect())
    }
}
