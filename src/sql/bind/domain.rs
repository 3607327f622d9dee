//! Domains. A column of one has the base type, and the domain's constraints as its own.

use std::sync::Arc;

use sqlparser::ast::{self, ColumnOption, Statement};

use super::ddl::Schema;
use super::{Binder, object_name, refuse, unsupported};
use crate::sql::catalog::{Catalog, Domain};
use crate::sql::{SqlResult, parse, token};

impl Catalog {
    pub(super) fn domain_of(&self, data_type: &ast::DataType) -> Option<&Arc<Domain>> {
        let ast::DataType::Custom(name, _) = data_type else { return None };
        self.domains.get(&object_name(name).ok()?)
    }
}

impl Schema<'_> {
    pub(super) fn create_domain(&mut self, statement: &Statement, not_null: bool) -> SqlResult<()> {
        let Statement::CreateDomain(create) = statement else { return Err(unsupported(statement)) };
        refuse(&[(
            create.collation.is_some() || self.catalog.domain_of(&create.data_type).is_some(),
            "a domain with a collation, or over another",
        )])?;
        let check = |constraint: &ast::TableConstraint| match constraint {
            ast::TableConstraint::Check(check) => Ok(check.clone()),
            other => Err(unsupported(other)),
        };
        let base = Binder::new(self.catalog, self.locale).declared(&create.data_type)?;
        let domain = Domain {
            base,
            default: create.default.clone(),
            checks: create.constraints.iter().map(check).collect::<SqlResult<_>>()?,
            not_null,
        };
        self.catalog.domains.insert(object_name(&create.name)?, Arc::new(domain));
        Ok(())
    }

    pub(super) fn options_of(&self, column: &ast::ColumnDef) -> Vec<ast::ColumnOptionDef> {
        let Some(domain) = self.catalog.domain_of(&column.data_type) else {
            return column.options.clone();
        };
        let checks = domain.checks.iter().cloned().map(|mut check| {
            let text = check.expr.to_string();
            let tokens = token::lex(&text).unwrap_or_default().tokens;
            let word = |word: &token::Token| {
                if word.is("value") {
                    column.name.to_string()
                } else {
                    text[word.span.clone()].to_owned()
                }
            };
            // The same words parsed before, with another name among them.
            if let Ok(own) =
                parse::expression(&tokens.iter().map(word).collect::<Vec<_>>().join(" "))
            {
                *check.expr = own;
            }
            (check.name.clone(), ColumnOption::Check(check))
        });
        let others = domain
            .default
            .clone()
            .map(ColumnOption::Default)
            .into_iter()
            .chain(domain.not_null.then_some(ColumnOption::NotNull));
        let inherited = checks
            .chain(others.map(|option| (None, option)))
            .map(|(name, option)| ast::ColumnOptionDef { name, option });
        inherited.chain(column.options.iter().cloned()).collect()
    }
}
