//! Steps that change ServiceCIDR objects.

use serde_json::json;

use crate::error::Result;
use crate::history::Event;
use crate::runner::api::{self, ApiContext, Objects};
use crate::runner::{POLL, Played, Stage};
use crate::scenario::ServiceCidr;

pub(super) const NETWORKING: &str = "networking.k8s.io/v1";
const KIND: &str = "ServiceCIDR";

impl Stage {
    async fn service_cidrs(&mut self) -> Result<Objects> {
        let objects = self.site.kinds.of(NETWORKING, KIND, None).await?;
        self.expect_delivery(&api::resource_of(&objects));
        Ok(objects)
    }

    pub(super) async fn add_service_cidrs(&mut self, added: &[ServiceCidr]) -> Played {
        let objects = self.service_cidrs().await?;
        for each @ ServiceCidr { name, ranges, finalizers } in added {
            for &range in ranges {
                self.recorder.record(Event::ServiceRangeAdded { name: name.clone(), range });
            }
            let metadata = json!({"name": name, "finalizers": finalizers});
            let object =
                json!({"apiVersion": NETWORKING, "kind": KIND, "metadata": metadata, "spec": {"cidrs": ranges}});
            self.created.push((objects.clone(), name.clone()));
            api::apply(&objects, &object).await.api(format_args!("create ServiceCIDR {name}"))?;
            self.offers.service_cidrs.insert(name.clone(), (each.clone(), false));
        }
        self.settle().await;
        Ok(())
    }

    pub(super) async fn delete_service_cidrs(&mut self, names: &[String]) -> Played {
        let objects = self.service_cidrs().await?;
        for name in names {
            self.offers.service_cidrs.entry(name.clone()).and_modify(|(_, deleted)| *deleted = true);
            self.let_go(&objects, name, api::delete(&objects, name)).await?;
        }
        self.settle().await;
        Ok(())
    }

    pub(super) async fn finalize_service_cidrs(&mut self, names: &[String]) -> Played {
        let objects = self.service_cidrs().await?;
        for name in names {
            self.offers.service_cidrs.entry(name.clone()).and_modify(|(object, _)| object.finalizers.clear());
            self.let_go(&objects, name, api::strip_finalizers(&objects, name)).await?;
        }
        self.settle().await;
        Ok(())
    }

    /// Sends `request`. If the scenario then no longer holds the object, its ranges stop binding, and it must go.
    async fn let_go<T>(&self, objects: &Objects, name: &str, request: impl Future<Output = Result<T>>) -> Played {
        let goes = self
            .offers
            .service_cidrs
            .get(name)
            .is_some_and(|(object, deleted)| *deleted && object.finalizers.is_empty());
        if !goes {
            return Ok(request.await.map(drop)?);
        }
        self.recorder.record(Event::ServiceRangeRemoved { name: name.into() });
        request.await?;
        // Where the cluster runs a service-cidr-controller, that holds the object for some seconds more.
        let gone = async {
            while !matches!(objects.get_opt(name).await, Ok(None)) {
                tokio::time::sleep(POLL).await;
            }
        };
        self.cluster_does("remove a ServiceCIDR", gone).await
    }
}
