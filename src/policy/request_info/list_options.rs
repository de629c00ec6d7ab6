//! The query of a request for a collection decides whether it is a watch, and whether it names one object.

use std::borrow::Cow;

use super::selector;
use crate::base::model::query;

pub struct ListOptions<'q> {
    query: &'q str,
    pub field_selector: Cow<'q, str>,
    pub label_selector: Cow<'q, str>,
}

pub fn parse(query: &str) -> ListOptions<'_> {
    ListOptions {
        query,
        field_selector: query::first(query, "fieldSelector").unwrap_or_default(),
        label_selector: query::first(query, "labelSelector").unwrap_or_default(),
    }
}

impl ListOptions<'_> {
    pub fn is_watch(&self) -> bool {
        // When an option does not parse, the API server only lowercases, and so a long s is no s.
        query::first(self.query, "watch")
            .is_some_and(|value| !query::is_false(&value) || (value.contains('ſ') && !self.all_parse()))
    }

    /// Returns the name of the one object that the field selector pins the request to.
    pub fn selected_name(&self) -> Option<String> {
        let name = selector::required_value(&self.field_selector, "metadata.name")?;
        (self.all_parse() && !matches!(&*name, "." | "..") && !name.contains(['/', '%'])).then_some(name)
    }

    fn all_parse(&self) -> bool {
        let is_integer = |key| query::first(self.query, key).is_none_or(|value| value.parse::<i64>().is_ok());
        is_integer("limit")
            && is_integer("timeoutSeconds")
            && selector::field_terms(&self.field_selector).is_some()
            && selector::label_requirements(&self.label_selector).is_some()
    }
}
