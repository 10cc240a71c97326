//! Stores once what many views have in common. It changes no value, and saves memory in a large cluster.

use std::sync::Arc;

use super::namespace::Namespace;
use crate::model::resource::id::Id;
use crate::model::resource::object::Object;
use crate::model::resource::pod::Pod;

/// How many Secrets to search for one with the same field manager. A few tools write most of a namespace's Secrets.
const NEIGHBOURS: usize = 16;

/// Points a new view at what its namespace already holds. A view that is in use elsewhere is left as it is.
pub(super) fn share_with(namespace: &Namespace, object: &mut Object) {
    if let (Some(neighbour), Some(id)) = (namespace.objects().next(), id_of(object)) {
        share(&mut id.namespace, &neighbour.id().namespace);
    }
    if let Object::Secret(secret) = object
        && let Some(secret) = Arc::get_mut(secret)
        && let Some(neighbour) = namespace.secrets().take(NEIGHBOURS).find(|other| other.manager == secret.manager)
    {
        secret.manager = neighbour.manager.clone();
    }
    if let Object::Pod(pod) = object
        && let Some(pod) = Arc::get_mut(pod)
        && let Some(sibling) = namespace.pods_under(&pod.owner.id).first()
    {
        share_with_sibling(pod, sibling);
    }
}

fn share_with_sibling(pod: &mut Pod, sibling: &Pod) {
    share(&mut pod.owner, &sibling.owner);
    share(&mut pod.workload, &sibling.workload);
    for (ours, theirs) in pod.secret_uses.iter_mut().zip(&sibling.secret_uses) {
        share(&mut ours.secret, &theirs.secret);
        share(&mut ours.container, &theirs.container);
        share(&mut ours.keys, &theirs.keys);
    }
}

fn share<T: Clone + PartialEq>(ours: &mut T, theirs: &T) {
    if ours == theirs {
        *ours = theirs.clone();
    }
}

fn id_of(object: &mut Object) -> Option<&mut Id> {
    match object {
        Object::Workload(view) => Some(&mut Arc::get_mut(view)?.id),
        Object::Secret(view) => Some(&mut Arc::get_mut(view)?.id),
        Object::ExternalSecret(view) => Some(&mut Arc::get_mut(view)?.id),
        Object::Pod(view) => Some(&mut Arc::get_mut(view)?.id),
        Object::Namespace(_) | Object::Store(_) | Object::PodOwner(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::fixture::{World, pod};

    fn replica(name: &str, owner_uid: &str) -> Object {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "app", "uid": owner_uid, "controller": true});
        pod(1, 2).named(name).with(json!({"metadata": {"ownerReferences": [owner]}})).object()
    }

    #[test]
    fn replicas_share_an_owner_and_an_owner_that_was_made_again_stays_apart() {
        let mut world = World::new([]);
        let pods = [("a", "first"), ("b", "first"), ("c", "second")];
        for (name, uid) in pods {
            world.index.insert(replica(name, uid));
        }
        let [a, b, c] = pods.map(|(name, uid)| {
            let original = replica(name, uid);
            let stored = world.index.get(original.id()).unwrap();
            assert_eq!(*stored, original);
            let Object::Pod(pod) = stored else { unreachable!() };
            pod
        });
        assert!(Arc::ptr_eq(&a.owner, &b.owner) && !Arc::ptr_eq(&a.owner, &c.owner));
        assert!(Arc::ptr_eq(&a.id.namespace, &c.id.namespace));
    }
}
