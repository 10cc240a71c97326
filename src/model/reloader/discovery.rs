//! The Deployments that look like Reloader, and where each is to be believed.

use std::collections::{BTreeMap, BTreeSet};

use super::Declared;
use super::access::{Access, AccessQuestion};
use super::installation::{Installation, Trust};
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;

/// Bounds the access reviews and the work that the Deployments of one namespace can cause. Claims past it do not count.
const MAX_QUESTIONS: usize = 1000;

#[derive(Default)]
pub struct Discovery {
    found: BTreeMap<Id, Installation>,
    answers: BTreeMap<AccessQuestion, Access>,
}

impl Discovery {
    /// Gives whether that was news. `object` is `None` for one that is gone.
    pub fn note(&mut self, id: &Id, object: Option<&Object>, declared: &Declared) -> bool {
        let container = match object {
            Some(Object::Workload(workload)) if declared.admits(id) => workload.reloader.as_deref(),
            _ => None,
        };
        let Some(container) = container else { return self.found.remove(id).is_some() };
        let installation = Installation::of(id, container, &declared.keys);
        self.found.insert(id.clone(), installation.clone()) != Some(installation)
    }

    pub fn questions(&self, declared: &Declared) -> BTreeSet<AccessQuestion> {
        self.claims(declared).into_iter().flat_map(|(_, questions)| questions).collect()
    }

    /// Each Reloader that must be checked, with the questions that its namespace has room for.
    fn claims(&self, declared: &Declared) -> Vec<(&Installation, Vec<AccessQuestion>)> {
        let mut room_by_home = BTreeMap::<&str, usize>::new();
        let mut claims = Vec::new();
        for found in self.found.values().filter(|found| !declared.vouches_for(&found.id)) {
            let room = room_by_home.entry(&found.id.namespace).or_insert(MAX_QUESTIONS);
            let questions: Vec<_> = found.questions().take(*room).collect();
            *room -= questions.len();
            claims.push((found, questions));
        }
        claims
    }

    pub fn set_answers(&mut self, answers: BTreeMap<AccessQuestion, Access>) {
        self.answers = answers;
    }

    /// Each Reloader, confined to the namespaces in which it is to be believed.
    pub fn installations(&self, declared: &Declared) -> Vec<Installation> {
        let vouched_for = self.found.values().filter(|found| declared.vouches_for(&found.id));
        let mut installations: Vec<_> = vouched_for.cloned().collect();
        for (found, questions) in self.claims(declared) {
            let mut by_trust = BTreeMap::<_, Vec<_>>::new();
            for question in questions {
                if let Some(trust) = self.trust(&question) {
                    by_trust.entry(trust).or_default().push(question.namespace.api_name().to_owned());
                }
            }
            installations.extend(by_trust.into_iter().map(|(trust, names)| found.confined(trust, names)));
        }
        installations
    }

    fn trust(&self, question: &AccessQuestion) -> Option<Trust> {
        let home = &*question.account.namespace;
        match self.answers.get(question)? {
            Access::Allowed => Some(Trust::Believed),
            Access::Denied => None,
            // Whoever created it there has a say in that namespace anyway, or in the whole cluster.
            _ if home == question.namespace.api_name() || home == "kube-system" => Some(Trust::Believed),
            Access::Presumed => Some(Trust::Presumed),
            Access::Unknown => Some(Trust::Unverified),
        }
    }
}
