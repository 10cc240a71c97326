//! Label selectors, in kubectl's syntax.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::model::resource::annotations::is_valid_key;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    key: String,
    /// `None` asks only that the key be there.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    /// From the `matchLabels` and `matchExpressions` of an object that the API server has validated.
    pub fn from_json(selector: &serde_json::Value) -> Self {
        let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
        let labels = selector["matchLabels"].as_object().into_iter().flatten();
        let labels =
            labels.map(|(key, value)| Term { key: key.clone(), values: Some(vec![text(value)]), negated: false });
        let expressions = selector["matchExpressions"].as_array().into_iter().flatten().map(|term| Term {
            key: text(&term["key"]),
            values: term["values"]
                .as_array()
                .filter(|values| !values.is_empty())
                .map(|values| values.iter().map(text).collect()),
            negated: term["operator"] == "NotIn" || term["operator"] == "DoesNotExist",
        });
        Self(labels.chain(expressions).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|term| term.key.as_str())
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|term| {
            let held =
                labels.get(&term.key).is_some_and(|value| term.values.as_ref().is_none_or(|v| v.contains(value)));
            held != term.negated
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let term = |Term { key, values, negated }: &Term| match values {
            Some(values) => format!("{key} {} ({})", if *negated { "notin" } else { "in" }, values.join(",")),
            None => format!("{}{key}", if *negated { "!" } else { "" }),
        };
        f.write_str(&self.0.iter().map(term).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let parse = |term| Term::parse(term).ok_or_else(|| format!("{term:?} is not a label selector"));
        terms.map(str::trim).filter(|term| !term.is_empty()).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, set)) = text.split_once('(') {
            let (key, operator) = head.trim().split_once(' ')?;
            let negated = match operator.trim() {
                "in" => false,
                "notin" => true,
                _ => return None,
            };
            (key, Some(set.strip_suffix(')')?), negated)
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, Some(value), true)
        } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
            (key, Some(value), false)
        } else {
            text.strip_prefix('!').map_or((text, None, false), |key| (key, None, true))
        };
        let values: Option<Vec<String>> = values.map(|set| set.split(',').map(|v| v.trim().to_owned()).collect());
        let valid = values.iter().flatten().all(|v| v.is_empty() || (is_valid_key(v) && !v.contains('/')));
        (valid && is_valid_key(key.trim())).then(|| Self { key: key.trim().to_owned(), values, negated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_as_kubectl_does() {
        let labels = Labels::from([("team".into(), "a".into()), ("tier".into(), "web".into())]);
        let selects = |text: &str| text.parse::<Selector>().unwrap().matches(&labels);
        for text in ["", "team", "!x", "team=a", "team==a", "x!=b", "team in (a, b),tier notin (db)", "x notin (a)"] {
            assert!(selects(text), "{text}");
        }
        for text in ["x", "!team", "team=b", "team!=a", "team in (b,c)", "team=a,tier=db"] {
            assert!(!selects(text), "{text}");
        }
        for text in ["team in (a", "team on (a)", "a b", "=a", "a=b=c"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
