//! Steps that start, stop and pause the target, or restart the API server.

use tokio::time::timeout;

use crate::duration::Period;
use crate::history::Event;
use crate::proxy::State;
use crate::runner::replicas::Configuration;
use crate::runner::{Played, Stage, Stop};
use crate::scenario::ReplicaRef;

impl Stage {
    pub(in crate::runner) async fn start_target(&mut self, wait: bool) -> Played {
        self.launch(false).await?;
        if wait { self.await_ready().await } else { Ok(()) }
    }

    pub(super) async fn launch(&mut self, may_refuse: bool) -> Played {
        let configuration =
            Configuration { pools: &self.offers.in_force(), service_ranges: self.offers.service_ranges() };
        Ok(self.replicas.start(configuration, may_refuse).await?)
    }

    pub(super) async fn await_ready(&self) -> Played {
        self.await_first_list().await?;
        // A target works through what it has listed some time later. Whether the next step came before or after that
        // would be left to chance, and the verdict with it.
        if self.observer.read(|view| view.nodes.values().any(|node| node.served.is_some())) {
            self.stay_quiet().await;
        }
        Ok(())
    }

    async fn await_first_list(&self) -> Played {
        let in_cluster = self.rig.target.file.runs_in_cluster();
        let everyone = 0..self.replicas.count();
        let knows_nodes = |state: &State| {
            let has_watched = everyone.clone().any(|it| state.reading(it, "nodes").has_watched);
            in_cluster
                || has_watched
                || (!self.rig.vitals.has_watched.get()
                    && everyone.clone().any(|it| state.reading(it, "nodes").lists > 0))
        };
        let mut ready = std::pin::pin!(async {
            if !self.replicas.come_up().await {
                return Err(Stop::Exited);
            }
            tokio::select! {
                () = self.proxy.until(knows_nodes) => Ok(()),
                () = self.replicas.any_down() => Err(Stop::Exited),
            }
        });
        let mut waited = self.rig.target.file.startup();
        if let Ok(played) = timeout(waited, &mut ready).await {
            return played;
        }
        // Waiting for a lease to run out, or for a fault to pass, is a retry and not a slow start.
        if self.proxy.read(|state| state.is_faulty() || everyone.clone().any(|it| state.has_asked_for_lease(it))) {
            if let Ok(played) = timeout(self.rig.patience, ready).await {
                return played;
            }
            waited += self.rig.patience;
        } else if self.is_plain() {
            self.rig.vitals.note_lifeless(&self.scenario.name);
        }
        if in_cluster {
            return Err(Stop::Unmet(format!("the target's pods were not Ready {} after its start", Period(waited))));
        }
        let requests = self.proxy.read(|state| state.requests);
        Err(Stop::Unmet(format!(
            "the target had not listed or watched nodes {} after its start, and had made {requests} requests \
             (it must use {{{{ kubeconfig }}}}; one that is only slow can raise `startup` in its file)",
            Period(waited),
        )))
    }

    pub(in crate::runner) async fn stop_replicas(&mut self, replicas: &[usize], kill: bool) -> Played {
        self.replicas.stop(replicas, kill).await;
        // A write that lands after its sender's successor has listed is a fault of its own, which `holdWrite` injects.
        self.writes_land().await;
        self.settle().await;
        Ok(())
    }

    pub(super) async fn resume_replicas(&mut self) -> Played {
        for replica in self.replicas.paused() {
            self.replicas.set_paused(replica, false).await?;
        }
        self.settle().await;
        Ok(())
    }

    pub(super) async fn restart_api_server(&self) -> Played {
        self.catch_up().await?;
        self.recorder.record(Event::ApiServerRestarting);
        self.site.cluster.restart_api_server().await?;
        // The watch must be back before a node comes or goes, or it would have a gap.
        self.cluster_does("take up the harness's watch again", self.observer.resumed()).await
    }

    pub(super) async fn resolve(&self, replica: ReplicaRef) -> Played<usize> {
        if let ReplicaRef::Number(number) = replica {
            return Ok(number);
        }
        let (running, paused) = (self.replicas.running(), self.replicas.paused());
        let leader = |state: &State| match running.as_slice() {
            [only] if self.replicas.count() == 1 => Some(*only),
            _ => state.leader().filter(|it| running.contains(it) && !paused.contains(it)),
        };
        let _ = timeout(self.rig.patience, self.proxy.until(|state| leader(state).is_some())).await;
        let leader = self.proxy.read(leader).ok_or_else(|| {
            Stop::Unmet(format!(
                "no replica took the lead, by a Lease or a write to a node, in {}",
                Period(self.rig.patience)
            ))
        })?;
        match replica {
            ReplicaRef::Standby => running
                .iter()
                .copied()
                .find(|&it| it != leader)
                .ok_or_else(|| Stop::Doubt("no standby is running".into())),
            _ => Ok(leader),
        }
    }
}
