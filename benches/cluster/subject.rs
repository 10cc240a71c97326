//! The Deployment that every part measures with.

use crate::harness::*;
use crate::measure::seconds;

/// A Deployment of 5 KB that consumes this Secret.
pub fn sample(namespace: &str, name: &str, secret: &str) -> Value {
    let mut app = needing_key(namespace, name, secret, "password");
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10});
    let resources = json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}});
    let main = &mut app["spec"]["template"]["spec"]["containers"][0];
    *main = main.with(json!({"ports": [{"containerPort": 8080}], "readinessProbe": probe, "livenessProbe": probe, "resources": resources}));
    for n in 0.. {
        if app.to_string().len() >= 5000 {
            break;
        }
        let variable = json!({"name": format!("SETTING_NUMBER_{n}"), "value": format!("a value of the length that settings tend to have, {n}")});
        app["spec"]["template"]["spec"]["containers"][0]["env"].as_array_mut().unwrap().push(variable);
    }
    app
}

/// The review as the API server makes it, with defaults and managedFields.
pub fn real_review(cluster: &Cluster, app: &Value) -> Value {
    review(&cluster.dry_run(app).ok().body.with(json!({"metadata": {"annotations": null}})))
}

pub fn timed_dry_run(cluster: &Cluster, app: &Value) -> f64 {
    let request = cluster.agent.post(format!("{}{}?dryRun=All", cluster.url, app.collection()));
    let (request, body) = (request.header("authorization", format!("Bearer {}", cluster.token)), app.to_string());
    1e3 * seconds(|| {
        let response = request.content_type("application/json").send(body).unwrap();
        assert_eq!(response.status(), 201);
        response.into_body().read_to_vec().unwrap();
    })
}
