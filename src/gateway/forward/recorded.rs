//! A request that may open a shell goes upstream only once its recording has begun.

use super::Forwarder;
use crate::base::model::{Call, Outcome, Refusal};
use crate::gateway::recording::Recorder;

impl Forwarder {
    pub(super) async fn forward_recorded(&self, mut call: Call, recorder: &Recorder) -> Outcome {
        let mut recording = recorder.begin(&mut call, &self.cluster).await?;
        let is_tunnel = call.exchange.upgrade.is_some();
        let outcome = self.forward_by_kind(call, &mut recording).await;
        // A tunnel that opened has taken its recording with it.
        match (recording, &outcome) {
            (Some(recording), Err(refusal)) => recording.abandon(refusal),
            (Some(recording), Ok(reply)) if is_tunnel && reply.status().is_success() => {
                let refusal = Refusal::bad_gateway("the upstream answered without switching protocols");
                recording.abandon(&refusal);
                return Err(refusal);
            }
            (Some(recording), Ok(reply)) if is_tunnel || reply.status().is_client_error() => {
                recording.withdraw()
            }
            _ => {}
        }
        outcome
    }
}
