//! What each step does.

mod expect;
mod faults;
mod lifecycle;
mod nodes;
mod objects;
mod pools;
mod real_nodes;
mod room;
mod service_cidrs;
mod services;

pub(super) use nodes::Arrival;
pub(super) use pools::Offers;

use super::{Played, Stage};
use crate::scenario::Step;

impl Stage {
    pub async fn perform(&mut self, step: &Step) -> Played {
        if !matches!(step, Step::AddNodes(_) | Step::Expect(_) | Step::Fill(_)) {
            self.epoch += 1;
        }
        match step {
            Step::AddNodes(add) => self.add_nodes(add).await.map(drop),
            Step::UpdateNodes(update) => self.update_nodes(update).await,
            Step::DeleteNodes(nodes) => self.delete_nodes(&self.select(Some(nodes))?).await,
            Step::FinalizeNodes(nodes) => self.finalize_nodes(&self.select(Some(nodes))?).await,
            Step::Churn(churn) => self.churn(churn).await,

            Step::Expect(expect) => self.expect(expect).await,
            Step::Fill(fill) => self.fill(fill).await,
            Step::ExpectRequests(expect) => self.expect_requests(expect).await,

            Step::SetPools(pools) => self.set_pools(pools.clone(), false).await,
            Step::TryPools(pools) => self.set_pools(pools.clone(), true).await,
            Step::AddPools(pools) => self.set_pools([self.offers.pools(), pools].concat(), false).await,
            Step::DeletePools(names) => {
                let rest = self.offers.pools().iter().filter(|pool| !names.contains(&pool.name));
                self.set_pools(rest.cloned().collect(), false).await
            }
            Step::StripPools(names) => self.strip_pools(names).await,
            Step::ExpectPool(expect) => self.expect_pool(expect).await,
            Step::SetServiceRanges(ranges) => {
                self.reconfigure(self.offers.pools().to_vec(), ranges.clone(), false).await
            }
            Step::AddServiceCidrs(objects) => self.add_service_cidrs(objects).await,
            Step::DeleteServiceCidrs(names) => self.delete_service_cidrs(names).await,
            Step::FinalizeServiceCidrs(names) => self.finalize_service_cidrs(names).await,

            Step::StartTarget(start) => self.start_target(start.wait).await,
            Step::StopTarget => self.stop_replicas(&self.replicas.running(), false).await,
            Step::KillTarget => self.stop_replicas(&self.replicas.running(), true).await,
            Step::RestartTarget => {
                self.stop_replicas(&self.replicas.running(), false).await?;
                self.start_target(true).await
            }
            Step::StopReplica(replica) => self.stop_replicas(&[self.resolve(*replica).await?], false).await,
            Step::KillReplica(replica) => self.stop_replicas(&[self.resolve(*replica).await?], true).await,
            Step::PauseReplica(replica) => Ok(self.replicas.set_paused(self.resolve(*replica).await?, true).await?),
            Step::ResumeReplicas => self.resume_replicas().await,
            Step::RestartApiServer => self.restart_api_server().await,

            Step::Inject(injection) => self.inject(injection).await,
            Step::AwaitFault(wait) => self.await_fault(wait).await,
            Step::Heal(names) => self.heal(names).await,

            Step::AddServices(services) => self.add_services(services).await,
            Step::FillServices(fill) => self.fill_services(fill).await,
            Step::DeleteServices(names) => self.delete_services(names).await,
            Step::ExpectIpAddresses => self.expect_ip_addresses().await,
            Step::ExpectDefaultServiceCidr => self.expect_default_service_cidr().await,

            Step::ExpectRealNodes(expect) => self.expect_real_nodes(expect).await,
            Step::ExpectPodAddresses => self.expect_pod_addresses().await,
            Step::ExpectPodsConnect => self.expect_pods_connect().await,
            Step::DeleteLeaderPod => self.delete_leader_pod().await,

            Step::Apply(apply) => self.apply(apply).await,
            Step::Patch(patch) => self.patch(patch).await,
            Step::Delete(object) => self.delete(object).await,
            Step::ExpectObjects(expect) => self.expect_objects(expect).await,
        }
    }
}
