//! Staying inside the pod's memory limit, which the kernel enforces here.

use crate::harness::*;
use crate::node::Node;

#[test]
fn large_secrets_and_large_reviews_stay_inside_the_memory_limit() {
    let node = Node::new();
    let ns = node.namespace("");
    // `kubectl apply` copies the values into an annotation, so only Secrets below 256 KiB can be made with it.
    let sized =
        |n, bytes| secret(&ns, &format!("big-{n}")).with(json!({"data": {"password": base64(&"x".repeat(bytes))}}));
    let applied: Vec<_> = (0..250).map(|n| sized(n, 180_000)).collect();
    node.kubectl("apply -f -", json!({"apiVersion": "v1", "kind": "List", "items": applied}).to_string()).ok();
    (250..500).for_each(|n| drop(node.create(&sized(n, 1 << 20)).ok()));
    node.release("--set replicas=1");

    let pod = &node.pods("secretwire")[0];
    let address = pod["status"]["podIP"].as_str().unwrap();
    let tls = ureq::tls::TlsConfig::builder().disable_verification(true).build();
    let agent: ureq::Agent = ureq::Agent::config_builder().tls_config(tls).proxy(None).build().into();
    let with_containers = |containers: Value| {
        let app = deployment(&ns, "app", &[]).with(json!({"spec": {"template": {"spec": {"containers": containers}}}}));
        uid_first(&review(&app))
    };
    let bodies = [
        with_containers(json!([{"args": ["x".repeat(31 << 20)]}])),
        with_containers(json!([{"args": ["x".repeat(12 << 20)]}])),
        with_containers(json!(vec![json!({}); 70_000])),
    ];
    std::thread::scope(|scope| {
        for body in bodies.iter().cycle().take(24) {
            scope.spawn(|| {
                for _ in 0..4 {
                    // A body that is refused may be cut off before it is all sent.
                    let _ = agent
                        .post(format!("https://{address}:10250/mutate"))
                        .content_type("application/json")
                        .send(body.as_str());
                }
            });
        }
    });
    assert_has(&node.metrics(pod), &[r#"kind="Deployment",decision="allowed""#]);
    node.run("verify").ok();
    node.assert_no_restarts();
    node.request("DELETE", &secret(&ns, "").collection(), None).ok();
}
