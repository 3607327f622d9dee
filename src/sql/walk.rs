//! Walking a syntax tree. The parser's own helpers compile the walk anew for each closure, and the
//! tree has hundreds of kinds of node. These share one copy.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, ObjectName, Query, SetExpr, Statement, Visit, Visitor};

#[derive(Clone, Copy)]
pub enum Node<'a> {
    Query(&'a Query),
    Relation(&'a ObjectName),
    Expr(&'a Expr),
}

struct Search<'t>(&'t mut dyn FnMut(Node) -> bool);

impl Search<'_> {
    fn test(&mut self, node: Node) -> ControlFlow<()> {
        if (self.0)(node) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Visitor for Search<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.test(Node::Query(query))
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        self.test(Node::Relation(name))
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.test(Node::Expr(expr))
    }
}

/// The INSERT, UPDATE, DELETE or MERGE that a query consists of, after any WITH.
pub fn write_of(query: &Query) -> Option<&Statement> {
    match &*query.body {
        SetExpr::Insert(write)
        | SetExpr::Update(write)
        | SetExpr::Delete(write)
        | SetExpr::Merge(write) => Some(write),
        _ => None,
    }
}

pub fn any(tree: &impl Visit, mut test: impl FnMut(Node) -> bool) -> bool {
    tree.visit(&mut Search(&mut test)).is_break()
}

pub fn relations(tree: &impl Visit, mut note: impl FnMut(&ObjectName)) {
    any(tree, |node| {
        if let Node::Relation(name) = node {
            note(name);
        }
        false
    });
}

pub fn expressions(tree: &impl Visit, mut note: impl FnMut(&Expr)) {
    any(tree, |node| {
        if let Node::Expr(expr) = node {
            note(expr);
        }
        false
    });
}
