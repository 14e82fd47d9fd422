use std::time::Duration;

use crate::broker::free_port;
use crate::{Broker, eventually};

const NODES: usize = 3;

const REPLICATED: [&str; 9] = [
    "default.replication.factor=3",
    "min.insync.replicas=2",
    "offsets.topic.replication.factor=3",
    "transaction.state.log.replication.factor=3",
    "transaction.state.log.min.isr=2",
    // Kafka's default. A shorter one makes KAFKA-20734 likelier when a broker and a worker die together.
    "transaction.abort.timed.out.transaction.cleanup.interval.ms=10000",
    "broker.session.timeout.ms=6000",
    "replica.lag.time.max.ms=10000",
    "leader.imbalance.check.interval.seconds=20",
];

/// Three Kafka nodes, each a broker and a controller. Every topic has three replicas, of which a write needs two.
pub struct Cluster {
    /// A client of any of them knows the addresses of all.
    pub nodes: [Broker; NODES],
}

impl Cluster {
    /// Starts the nodes, and waits until they serve transactions.
    pub fn start() -> Self {
        let controllers = [(); NODES].map(|()| free_port());
        let voters: Vec<_> = controllers.iter().zip(1..).map(|(port, id)| format!("{id}@127.0.0.1:{port}")).collect();
        let voters = format!("controller.quorum.voters={}", voters.join(","));
        let mut nodes = std::array::from_fn(|index| {
            let id = format!("node.id={}", index + 1);
            Broker::node(controllers[index], &[&REPLICATED[..], &[&id, &voters]].concat())
        });
        let addresses = nodes.each_ref().map(Broker::address).join(",");
        nodes.iter_mut().for_each(|node| node.address.clone_from(&addresses));

        nodes.iter().for_each(Broker::launch);
        let cluster = Self { nodes };
        cluster.await_health();
        cluster.nodes[0].await_coordinators();
        cluster
    }

    /// The addresses of the nodes' [proxies](Broker::proxy), as `kafka.brokers` takes them.
    pub fn proxied_addresses(&self) -> String {
        self.nodes.each_ref().map(|node| node.proxy().address()).join(",")
    }

    /// Waits until every node is up and every replica is in sync.
    pub fn await_health(&self) {
        self.nodes.iter().for_each(Broker::await_listening);
        let admin = self.nodes[0].admin();
        eventually("every replica is in sync", || {
            std::thread::sleep(Duration::from_millis(500));
            admin.inner().fetch_metadata(None, Duration::from_secs(5)).is_ok_and(|metadata| {
                let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
                metadata.brokers().len() == NODES && partitions.all(|partition| partition.isr().len() == NODES)
            })
        });
    }
}
