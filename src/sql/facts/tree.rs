//! Reading a statement's facts off its syntax tree.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArguments, SetExpr, Statement, TableFactor, Visit, Visitor,
};
use sqlparser::dialect::MySqlDialect;

use super::{Facts, RowOrder, Uses, functions};
use crate::sql::{parse, walk};

type Flow = ControlFlow<()>;
const GO_ON: Flow = ControlFlow::Continue(());

/// `None` unless it is a query or a write in some dialect.
pub fn facts(sql: &str) -> Option<Facts> {
    let facts = of_statement(parse::in_any_dialect(sql)?)?;
    // `#` is an operator to PostgreSQL, and starts a comment to MySQL. To read a comment as SQL only
    // adds to what the statement may touch, unless that adds a lock.
    let may_have_comment = sql.contains('#') && !sql.contains("#>") && !sql.contains("#-");
    let in_mysql =
        may_have_comment.then(|| of_statement(parse::in_dialect(&MySqlDialect {}, sql)?));
    in_mysql.flatten().is_none_or(|other| other.locks_rows == facts.locks_rows).then_some(facts)
}

fn of_statement(statement: Statement) -> Option<Facts> {
    let mut walk = Walk::default();
    walk.facts.searched_columns = Some(BTreeSet::new());
    walk.facts.inserts_in_order = matches!(&statement, Statement::Insert(insert)
        if insert.source.as_ref().is_some_and(|query| query.order_by.is_some()));
    let listed = match &statement {
        Statement::Query(query) => walk.outermost(query),
        Statement::Insert(ast::Insert { returning, .. })
        | Statement::Update(ast::Update { returning, .. })
        | Statement::Delete(ast::Delete { returning, .. }) => {
            walk.facts.returns_rows = returning.is_some();
            Vec::new()
        }
        Statement::Merge(_) => Vec::new(),
        _ => return None,
    };
    let _ = statement.visit(&mut walk);
    let Walk { mut facts, lists, writes, blind_limits, .. } = walk;
    let is_query = matches!(&statement, Statement::Query(query)
        if walk::write_of(query).is_none());
    (facts.writes, facts.counts_writes) = (writes > 0, writes == 1 && !is_query);
    // A writing CTE runs to its end, whatever the outermost LIMIT is.
    let limits_only_result = is_query
        && !facts.is_opaque()
        && matches!(&statement, Statement::Query(query) if query.limit_clause.is_some() && query.order_by.is_none());
    facts.writes_blindly = blind_limits > usize::from(limits_only_result);
    if lists > listed.len() {
        facts.row_order = RowOrder::Buried;
    } else if lists > 0 && facts.row_order == RowOrder::Hidden {
        facts.row_order = RowOrder::Listed(listed.into_iter().collect());
    }
    facts.reads_table |= facts.is_opaque();
    facts.searched_columns.take_if(|_| facts.limited);
    if !facts.may_write() {
        facts.uses -= Uses::STORED_CLOCK;
    }
    Some(facts)
}

#[derive(Default)]
struct Walk {
    facts: Facts,
    writes: usize,
    blind_limits: usize,
    /// How many lists in no promised order it makes.
    lists: usize,
    /// How many comparisons and sums with an interval enclose the expression at hand.
    comparisons: usize,
    shifts: usize,
}

impl Walk {
    /// Gives the separator of each unordered list that is a whole column of the result.
    fn outermost(&mut self, query: &ast::Query) -> Vec<String> {
        (self.facts.returns_rows, self.facts.ordered) = (true, query.order_by.is_some());
        let columns = query.body.as_select().map_or(&[][..], |select| &select.projection);
        let expressions = || {
            columns.iter().filter_map(|column| match column {
                ast::SelectItem::UnnamedExpr(expr)
                | ast::SelectItem::ExprWithAlias { expr, .. } => Some(expr),
                _ => None,
            })
        };
        self.facts.aliases.extend(columns.iter().filter_map(|column| match column {
            ast::SelectItem::ExprWithAlias { expr, alias }
                if column_name(expr).is_none_or(|name| name.value != alias.value) =>
            {
                Some(alias.value.to_lowercase())
            }
            _ => None,
        }));
        self.facts.is_condition = columns.len() == 1 && expressions().any(is_condition);
        let list = |expr: &Expr| match expr {
            Expr::Function(call) => unordered_list(call).flatten(),
            _ => None,
        };
        expressions().filter_map(list).collect()
    }

    fn search_by(&mut self, conditions: &impl Visit) {
        walk::expressions(conditions, |expr| {
            if let (Some(columns), Some(name)) =
                (&mut self.facts.searched_columns, column_name(expr))
            {
                columns.insert(name.value.to_lowercase());
            }
        });
    }

    fn note_target(&mut self, statement: &Statement) {
        let mut note = |table: &ast::ObjectName| _ = self.facts.targets.insert(last_part(table));
        let assignments = match statement {
            Statement::Update(update) => {
                walk::relations(&update.table, note);
                &update.assignments[..]
            }
            Statement::Insert(insert) => {
                if let ast::TableObject::TableName(table) = &insert.table {
                    note(table);
                }
                self.facts.replaces_rows |=
                    insert.replace_into || insert.or == Some(ast::SqliteOnConflict::Replace);
                match &insert.on {
                    Some(ast::OnInsert::DuplicateKeyUpdate(assignments)) => assignments,
                    Some(ast::OnInsert::OnConflict(ast::OnConflict {
                        action: ast::OnConflictAction::DoUpdate(update),
                        ..
                    })) => &update.assignments,
                    _ => &[][..],
                }
            }
            _ => {
                walk::relations(statement, note);
                self.facts.replaces_rows = true;
                &[]
            }
        };
        for assignment in assignments {
            let columns = match &assignment.target {
                ast::AssignmentTarget::ColumnName(column) => std::slice::from_ref(column),
                ast::AssignmentTarget::Tuple(columns) => columns,
            };
            let replaced = columns
                .iter()
                .map(last_part)
                .filter(|column| !builds_on(&assignment.value, column));
            self.facts.replaced_columns.extend(replaced);
        }
    }

    /// The parser's walk does not visit `TABLE t`.
    fn note_whole_tables(&mut self, body: &SetExpr) {
        let mut pending = vec![body];
        while let Some(next) = pending.pop() {
            match next {
                SetExpr::SetOperation { left, right, .. } => pending.extend([&**left, right]),
                SetExpr::Table(table) => {
                    let name = table.table_name.as_ref().map(|name| name.value.to_lowercase());
                    self.facts.reads_table = true;
                    self.facts.relations.extend(name);
                }
                _ => {}
            }
        }
    }

    fn limit(&mut self, is_limited: bool, is_ordered: bool) {
        self.facts.limited |= is_limited;
        self.facts.limited_blindly |= is_limited && !is_ordered;
        self.blind_limits += usize::from(is_limited && !is_ordered);
    }

    fn call(&mut self, name: &ast::ObjectName) {
        let name = last_part(name);
        self.facts.counts |= name == "count";
        match Uses::of_call(&name) {
            Some(uses) => self.note(uses),
            None => self.facts.uses |= Uses::UNSEEN_CODE,
        }
        // A scenario may define a routine under a built-in's name.
        self.facts.routines.insert(name);
    }

    fn note(&mut self, uses: Uses) {
        self.facts.uses |= uses;
        if uses.contains(Uses::CLOCK) && self.shifts == 0 {
            self.facts.uses |=
                if self.comparisons > 0 { Uses::COMPARED_CLOCK } else { Uses::STORED_CLOCK };
        }
    }
}

impl Visitor for Walk {
    type Break = ();

    fn pre_visit_statement(&mut self, statement: &Statement) -> Flow {
        match statement {
            Statement::Query(query) => {
                self.facts.returns_rows &= !matches!(
                    &*query.body,
                    SetExpr::Insert(Statement::Insert(ast::Insert { returning: None, .. }))
                        | SetExpr::Update(Statement::Update(ast::Update { returning: None, .. }))
                        | SetExpr::Delete(Statement::Delete(ast::Delete { returning: None, .. }))
                );
                return GO_ON;
            }
            Statement::Update(ast::Update { selection, limit, order_by, .. })
            | Statement::Delete(ast::Delete { selection, limit, order_by, .. }) => {
                self.search_by(selection);
                self.limit(limit.is_some(), !order_by.is_empty());
            }
            Statement::Merge(_) => self.facts.searched_columns = None,
            _ => {}
        }
        self.note_target(statement);
        self.writes += 1;
        self.facts.reads_table = true;
        GO_ON
    }

    fn pre_visit_query(&mut self, query: &ast::Query) -> Flow {
        self.limit(query.limit_clause.is_some() || query.fetch.is_some(), query.order_by.is_some());
        self.facts.locks_rows |= !query.locks.is_empty();
        if query.locks.iter().any(|lock| lock.nonblock == Some(ast::NonBlock::SkipLocked)) {
            self.facts.uses |= Uses::OTHERS_LOCKS;
        }
        self.note_whole_tables(&query.body);
        // A CTE can give a column another name.
        self.facts.searched_columns.take_if(|_| query.with.is_some());
        GO_ON
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> Flow {
        self.search_by(&select.selection);
        self.search_by(&select.from);
        if select.into.is_some() {
            self.facts.uses |= Uses::UNSEEN_CODE | Uses::DEFINES;
        }
        // USING and NATURAL join on columns that no expression names.
        let all_say_on = select.from.iter().flat_map(|table| &table.joins).all(|join| {
            use ast::JoinOperator::{Inner, Join, Left, LeftOuter};
            matches!(&join.join_operator, Join(on) | Inner(on) | Left(on) | LeftOuter(on)
                if matches!(on, ast::JoinConstraint::On(_)))
        });
        self.facts.searched_columns.take_if(|_| !all_say_on);
        // DISTINCT ON keeps the first row of each group, as a LIMIT does of all.
        self.limit(matches!(select.distinct, Some(ast::Distinct::On(_))), true);
        GO_ON
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> Flow {
        match factor {
            TableFactor::Table { name, args: None, .. } => {
                let name = last_part(name);
                self.facts.reads_table = true;
                self.facts.uses |= Uses::of_word(&name) & Uses::OTHERS_LOCKS;
                self.facts.relations.insert(name);
            }
            TableFactor::Table { name, .. } | TableFactor::Function { name, .. } => self.call(name),
            _ => self.facts.searched_columns = None,
        }
        GO_ON
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> Flow {
        self.comparisons += usize::from(is_comparison(expr));
        self.shifts += usize::from(is_shift(expr));
        match expr {
            Expr::Function(call) => {
                self.call(&call.name);
                self.lists += usize::from(unordered_list(call).is_some());
                let has_no_order = matches!(&call.over, Some(ast::WindowType::WindowSpec(window)) if window.order_by.is_empty());
                if has_no_order && functions::is_positional(&last_part(&call.name)) {
                    self.facts.row_order = RowOrder::Buried;
                }
            }
            Expr::Extract { .. } => self.note(Uses::RESHAPING),
            Expr::Value(value) => {
                if let ast::Value::SingleQuotedString(text) = &value.value {
                    self.note(Uses::of_string(text));
                }
            }
            _ => {
                let keyword = column_name(expr).filter(|name| name.quote_style.is_none());
                let uses = keyword.map(|name| Uses::of_word(&name.value)).unwrap_or_default();
                self.note(uses & (Uses::CLOCK | Uses::CHANCE));
            }
        }
        GO_ON
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> Flow {
        self.comparisons -= usize::from(is_comparison(expr));
        self.shifts -= usize::from(is_shift(expr));
        GO_ON
    }
}

fn last_part(name: &ast::ObjectName) -> String {
    let last = name.0.last().and_then(ast::ObjectNamePart::as_ident);
    last.map_or(String::new(), |name| name.value.to_lowercase())
}

fn column_name(expr: &Expr) -> Option<&ast::Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(path) => path.last(),
        _ => None,
    }
}

/// Whether a column's new value is made from its old one. In an upsert, `excluded.n` and
/// `VALUES(n)` are the values to insert.
fn builds_on(value: &Expr, column: &str) -> bool {
    let mut mentions = 0;
    walk::expressions(value, |expr| {
        let is_it = |expr: &Expr| {
            column_name(expr).is_some_and(|name| name.value.eq_ignore_ascii_case(column))
        };
        mentions += match expr {
            Expr::CompoundIdentifier(path) if path[0].value.eq_ignore_ascii_case("excluded") => 0,
            Expr::Function(call) if last_part(&call.name) == "values" => {
                -i32::from(arguments(call).any(is_it))
            }
            _ => i32::from(is_it(expr)),
        };
    });
    mentions > 0
}

fn is_comparison(expr: &Expr) -> bool {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    matches!(
        expr,
        Expr::BinaryOp { op: Eq | NotEq | Lt | LtEq | Gt | GtEq, .. } | Expr::Between { .. }
    )
}

fn is_condition(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) => is_condition(inner),
        Expr::Function(call) => ["bool_and", "bool_or", "every"].contains(&&*last_part(&call.name)),
        Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. }
        | Expr::UnaryOp { op: ast::UnaryOperator::Not, .. }
        | Expr::Exists { .. }
        | Expr::In { .. }
        | Expr::IsNull(_)
        | Expr::IsNotNull(_) => true,
        _ => is_comparison(expr),
    }
}

/// A time with an interval added or taken away is far from any other reading of the run.
fn is_shift(expr: &Expr) -> bool {
    let is_interval = |expr: &Expr| {
        matches!(
            expr,
            Expr::Interval(_) | Expr::Cast { data_type: ast::DataType::Interval { .. }, .. }
        )
    };
    match expr {
        Expr::BinaryOp { left, op: BinaryOperator::Plus | BinaryOperator::Minus, right } => {
            is_interval(left) || is_interval(right)
        }
        Expr::Function(call) => arguments(call).any(is_interval),
        _ => false,
    }
}

fn arguments(call: &ast::Function) -> impl Iterator<Item = &Expr> {
    let all = if let FunctionArguments::List(list) = &call.args { &list.args[..] } else { &[] };
    all.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    })
}

/// For a call that lists rows in no promised order: its separator, if that splits the list again.
fn unordered_list(call: &ast::Function) -> Option<Option<String>> {
    let (name, list) = match &call.args {
        FunctionArguments::List(list) => (last_part(&call.name), list),
        FunctionArguments::Subquery(query) => {
            return (query.order_by.is_none() && last_part(&call.name) == "array")
                .then(|| Some(String::new()));
        }
        FunctionArguments::None => return None,
    };
    let usual = functions::separator(&name)?;
    let mut given = arguments(call)
        .nth(1)
        .map(|expr| if let Expr::Value(value) = expr { Some(value) } else { None });
    for clause in &list.clauses {
        match clause {
            FunctionArgumentClause::OrderBy(_) => return None,
            FunctionArgumentClause::Separator(value) => given = Some(Some(value)),
            _ => {}
        }
    }
    Some(match given.filter(|_| !usual.is_empty()) {
        None => Some(usual.to_owned()),
        Some(value) => value
            .and_then(|value| value.value.clone().into_string())
            .filter(|text| !text.is_empty()),
    })
}
