//! The query of a request for a collection.

use std::borrow::Cow;

use super::selector;
use crate::model::query;

pub struct ListOptions<'q> {
    query: &'q str,
    pub watch: bool,
    pub field_selector: Cow<'q, str>,
    pub label_selector: Cow<'q, str>,
}

pub fn parse(query: &str) -> ListOptions<'_> {
    ListOptions {
        query,
        watch: query::first(query, "watch")
            .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false")),
        field_selector: query::first(query, "fieldSelector").unwrap_or_default(),
        label_selector: query::first(query, "labelSelector").unwrap_or_default(),
    }
}

impl ListOptions<'_> {
    /// The one object that the field selector pins the request to. The API server finds none if any
    /// option fails to parse.
    pub fn selected_name(&self) -> Option<String> {
        let name = selector::required_value(&self.field_selector, "metadata.name")?;
        let is_integer = |key| query::first(self.query, key).is_none_or(|value| value.parse::<i64>().is_ok());
        let all_parse = is_integer("limit")
            && is_integer("timeoutSeconds")
            && selector::is_label_selector(&self.label_selector);
        (all_parse && !matches!(&*name, "." | "..") && !name.contains(['/', '%'])).then_some(name)
    }
}
