//! Asks the API server what the service account of each Reloader may do.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use serde_json::json;

use super::api::{Api, Result, Url};
use super::cache::Cache;
use super::retry;
use crate::model::reloader::access::{Access, AccessQuestion, ServiceAccount};
use crate::model::resource::kind::Kind;

const CONCURRENCY: usize = 8;
const ROUND: Duration = Duration::from_millis(250);
/// For the accounts of one namespace, so that they cannot hold up those of another.
const MAX_IN_ROUND: usize = 8;
/// RBAC is often applied just after the Deployment, so a new question is asked again soon, and then less often.
const FIRST_INTERVAL: Duration = Duration::from_millis(500);
const MAX_INTERVAL: Duration = Duration::from_secs(60);

async fn may(api: &Api, question: &AccessQuestion, verb: &str, group: &str, resource: &str) -> Result<bool> {
    let ServiceAccount { namespace: home, name } = &question.account;
    let review = json!({"spec": {
        "user": format!("system:serviceaccount:{home}:{name}"),
        "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{home}")],
        "resourceAttributes": {"namespace": question.namespace, "verb": verb, "group": group, "resource": resource},
    }});
    let url = Url::collection("authorization.k8s.io/v1", "subjectaccessreviews", "");
    // A review stores nothing, so it is safe to send again.
    let answer = retry::with_backoff(|| api.create(&url, &review)).await?;
    Ok(answer["status"]["allowed"] == true)
}

async fn ask(api: &Api, question: &AccessQuestion) -> Result<Access> {
    // Reloader has patched since v1.4.3, and made full updates before.
    let can_act = may(api, question, "watch", "", question.watched).await?
        && (may(api, question, "patch", "apps", "deployments").await?
            || may(api, question, "update", "apps", "deployments").await?);
    Ok(if can_act { Access::Allowed } else { Access::Denied })
}

async fn ask_all(api: &Api, questions: Vec<AccessQuestion>) -> Vec<(AccessQuestion, Result<Access>)> {
    let answers = futures::stream::iter(questions).map(|question| async move {
        let answer = ask(api, &question).await;
        (question, answer)
    });
    answers.buffer_unordered(CONCURRENCY).collect().await
}

/// For a command, whose user may well have no right to ask.
pub async fn ask_once(api: &Api, questions: Vec<AccessQuestion>) -> BTreeMap<AccessQuestion, Access> {
    let answers = ask_all(api, questions).await.into_iter();
    answers.map(|(question, answer)| (question, answer.unwrap_or(Access::Presumed))).collect()
}

struct Asked {
    access: Access,
    at: Instant,
    interval: Duration,
}

/// Keeps the answers in the index up to date. An answer stands for as long as there is no newer one.
pub async fn follow(api: Api, cache: Arc<Cache>) {
    cache.listed_once(Kind::Deployment).await;
    let mut asked = BTreeMap::<AccessQuestion, Asked>::new();
    let mut given = BTreeMap::new();
    // Readiness waits for these alone, or someone who kept raising new questions could put it off for ever.
    let mut awaited = cache.read().access_questions();
    loop {
        let questions = cache.read().access_questions();
        asked.retain(|question, _| questions.contains(question));
        let mut due: Vec<_> = questions.iter().collect();
        due.retain(|question| asked.get(question).is_none_or(|last| last.at.elapsed() >= last.interval));
        due.sort_by_key(|question| asked.get(question).map(|last| last.at));
        for (question, answer) in ask_all(&api, fair_share(due)).await {
            let last = asked.get(&question);
            if let (Err(error), None) = (&answer, last) {
                let ServiceAccount { namespace, name } = &question.account;
                tracing::warn!(
                    account = format!("{namespace}/{name}"), %error,
                    "cannot tell whether a Reloader is real; allow SubjectAccessReviews, or pass --reloader-namespaces"
                );
            }
            let access = answer.unwrap_or(last.map_or(Access::Unknown, |last| last.access));
            let interval = last.map_or(FIRST_INTERVAL, |last| (last.interval * 2).min(MAX_INTERVAL));
            asked.insert(question, Asked { access, at: Instant::now(), interval });
        }
        let answers: BTreeMap<_, _> = asked.iter().map(|(question, last)| (question.clone(), last.access)).collect();
        if answers != given {
            cache.update(|index| index.set_access(answers.clone()));
            given = answers;
        }
        awaited.retain(|question| questions.contains(question) && !asked.contains_key(question));
        if awaited.is_empty() {
            cache.mark_reviewed();
            tokio::time::sleep(ROUND).await;
        }
    }
}

fn fair_share(due: Vec<&AccessQuestion>) -> Vec<AccessQuestion> {
    let mut taken = HashMap::<&str, usize>::new();
    let mut share = Vec::new();
    for question in due {
        let count = taken.entry(&question.account.namespace).or_default();
        *count += 1;
        if *count <= MAX_IN_ROUND {
            share.push(question.clone());
        }
    }
    share
}
