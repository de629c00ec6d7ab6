//! This fills an archive with a busy day of audit events, by the code that a gateway writes and merges with.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;

use crate::base::model::unix_now;
use crate::gateway::archive::{Archive, events};

const SECONDS: u64 = 23 * 3600;
const PEOPLE: u64 = 2000;
/// A gateway writes a batch this often.
const BATCH_SECONDS: u64 = 3;
const MIN_BATCH: u64 = 200;

/// Writes `count` events over the last 23 hours. Half are from five controllers, and the rest in equal shares
/// from `user-0` to `user-1999`. The last minutes stay unmerged, as they do under a running gateway.
pub async fn fill_archive(folder: &Path, count: u64) {
    let (archive, now) = (Archive::in_folder(folder.to_owned(), Arc::default()), unix_now());
    let size = (count * BATCH_SECONDS / SECONDS).max(MIN_BATCH);
    let time = |index: u64| {
        let ago = (count - index) as f64 / count as f64 * SECONDS as f64;
        Timestamp::from_microsecond(now * 1_000_000 - (ago * 1e6) as i64).expect("the time is in range")
    };
    let writes = stream::iter((0..count).step_by(size as usize)).map(|start| {
        let batch = (start..count.min(start + size)).map(|index| event(index, time(index)));
        events::write(&archive, batch.collect())
    });
    let mut writes = writes.buffer_unordered(4);
    while let Some(written) = writes.next().await {
        written.expect("the batch is written");
    }
    events::merge(&archive, 0, now).await.expect("the batches are merged");
}

fn event(index: u64, time: Timestamp) -> Bytes {
    let user = match index % 2 {
        0 => format!("system:serviceaccount:kube-system:controller-{}", index % 5),
        _ => format!("user-{}", index / 2 % PEOPLE),
    };
    let id = uuid::Uuid::new_v4();
    let random = id.as_u128() as usize;
    let verb = ["get", "get", "get", "get", "get", "update", "patch", "delete"][random % 8];
    let resource = ["pods", "configmaps", "services", "secrets"][(random >> 3) % 4];
    let (team, name, host) = ((random >> 5) % 200, (random >> 13) % 5000, index % 250);
    let line = format!(
        concat!(
            r#"{{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata","auditID":"{id}","#,
            r#""stage":"ResponseComplete","requestURI":"/api/v1/namespaces/team-{team}/{resource}/web-{name}","#,
            r#""verb":"{verb}","user":{{"username":"{user}","groups":["developers","system:authenticated"]}},"#,
            r#""sourceIPs":["10.0.0.{host}"],"userAgent":"kubectl/v1.34.1 (linux/amd64) kubernetes/93248f9","#,
            r#""requestReceivedTimestamp":"{time:.6}","stageTimestamp":"{time:.6}","annotations":{{"#,
            r#""authorization.k8s.io/decision":"allow","authorization.k8s.io/reason":"RBAC: allowed by "#,
            r#"RoleBinding \"edit/team-{team}\" of ClusterRole \"edit\" to Group \"developers\"","#,
            r#""audit.propylon.internal/credential":"OAuthToken"}},"objectRef":{{"resource":"{resource}","#,
            r#""namespace":"team-{team}","name":"web-{name}","apiVersion":"v1"}},"#,
            r#""responseStatus":{{"metadata":{{}},"code":200}}}}"#,
        ),
        id = id,
        team = team,
        resource = resource,
        name = name,
        verb = verb,
        user = user,
        host = host,
        time = time,
    );
    line.into()
}
