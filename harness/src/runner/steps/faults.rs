//! Steps that work the proxy.

use tokio::time::timeout;

use crate::duration::Period;
use crate::proxy::Rule;
use crate::runner::{Played, Stage, Stop, api};
use crate::scenario::{AwaitFault, Fault, Injection};

impl Stage {
    pub(super) async fn inject(&self, injection: &Injection) -> Played {
        let Injection { name, fault, resource, node, replica, times } = injection.clone();
        let resource = match resource.as_deref() {
            Some("pools") => self.offers.resource().unwrap_or_default(),
            None if fault.acts_on_writes()
                && let Some(objects) = self.block_objects().await? =>
            {
                api::resource_of(&objects)
            }
            _ => resource.unwrap_or_else(|| "nodes".into()),
        };
        let replica = match replica {
            Some(replica) => Some(self.resolve(replica).await?),
            None => None,
        };
        let times = times.or((fault == Fault::ExpireWatch).then_some(1));
        self.proxy.inject(Rule { name, fault, resource, node, replica, times });
        Ok(())
    }

    pub(super) async fn await_fault(&self, AwaitFault { name, hits }: &AwaitFault) -> Played {
        let hit = self.proxy.until(|state| state.hits(name) >= *hits);
        if timeout(self.rig.patience, hit).await.is_err() {
            let (seen, waited) = (self.proxy.read(|state| state.hits(name)), Period(self.rig.patience));
            // A target that was hit and never came back has given up. One that was never hit has not been tested.
            return Err(match seen {
                0 => Stop::Doubt(format!("the fault `{name}` never hit, in {waited}")),
                _ => Stop::Unmet(format!(
                    "the target met the fault `{name}` {seen} of {hits} times, and then stopped trying for {waited}"
                )),
            });
        }
        // A write whose reply is to be lost counts as a hit before it lands.
        self.catch_up().await
    }

    pub(super) async fn heal(&mut self, names: &[String]) -> Played {
        for name in names {
            self.cluster_does("answer a write that was held", self.proxy.heal(name)).await?;
        }
        self.settle().await;
        self.catch_up().await
    }
}
