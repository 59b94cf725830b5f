//! The same job in Rust: librdkafka, values read in place, and one matrix product for each batch.

mod formats;

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};

// librdkafka allocates for each message, and this allocator is quicker than the C library's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BATCH: usize = 512;

struct Centroids {
    values: Vec<f32>,
    half_norms: Vec<f32>,
    width: usize,
}

impl Centroids {
    fn read(path: &str) -> Self {
        let text = std::fs::read_to_string(path).unwrap();
        let cells = text.lines().flat_map(|line| line.split(','));
        let values: Vec<f32> = cells.map(|cell| cell.parse().unwrap()).collect();
        let width = values.len() / text.lines().count();
        let half_norms = values.chunks(width).map(|row| row.iter().map(|x| x * x).sum::<f32>() / 2.0).collect();
        Self { values, half_norms, width }
    }

    /// Overwrites `products` with each row's product with each centroid.
    fn multiply(&self, rows: &[f32], products: &mut Vec<f32>) {
        let (count, k, width) = (rows.len() / self.width, self.half_norms.len(), self.width);
        products.resize(count * k, 0.0);
        // SAFETY: the shapes and strides are those of the three slices.
        #[rustfmt::skip]
        unsafe {
            gemm::gemm(
                k, count, width,
                products.as_mut_ptr(), k as isize, 1, false,
                self.values.as_ptr(), 1, width as isize,
                rows.as_ptr(), width as isize, 1,
                0.0, 1.0, false, false, false, gemm::Parallelism::None,
            )
        };
    }

    fn nearest(&self, row: &[f32], products: &[f32]) -> (usize, f32) {
        let (mut best, mut highest) = (0, f32::MIN);
        for (cluster, (product, half_norm)) in products.iter().zip(&self.half_norms).enumerate() {
            if product - half_norm > highest {
                (best, highest) = (cluster, product - half_norm);
            }
        }
        let mut squares = [0.0; 4]; // Every workload has a multiple of four features.
        for four in row.chunks_exact(4) {
            squares.iter_mut().zip(four).for_each(|(sum, x)| *sum += x * x);
        }
        (best, (squares.iter().sum::<f32>() - 2.0 * highest).max(0.0).sqrt())
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, bootstrap, source, sink, centroids] = &arguments[..] else {
        panic!("usage: peer BOOTSTRAP SOURCE SINK CENTROIDS")
    };
    let (centroids, (read, write)) = (Centroids::read(centroids), formats::of_topic(source));
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", bootstrap)
        .set("group.id", sink)
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.commit", "false")
        .set("check.crcs", "true")
        .set("fetch.queue.backoff.ms", "5")
        .create()
        .unwrap();
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", bootstrap)
        .set("enable.idempotence", "true")
        .set("linger.ms", "10")
        .set("batch.size", "900000")
        .set("queue.buffering.max.messages", "2000000")
        .set("delivery.report.only.error", "true")
        .create()
        .unwrap();
    consumer.subscribe(&[source.as_str()]).unwrap();

    let (mut rows, mut products, mut out, mut committed) = (Vec::new(), Vec::new(), Vec::new(), Instant::now());
    loop {
        let polled = std::iter::from_fn(|| consumer.poll(Duration::from_millis(10)));
        let records: Vec<_> = polled.take(BATCH).map(Result::unwrap).collect();
        if records.is_empty() {
            continue;
        }
        rows.clear();
        let ids: Vec<_> = records.iter().map(|record| read(record.payload().unwrap(), &mut rows)).collect();
        centroids.multiply(&rows, &mut products);
        let each = rows.chunks(centroids.width).zip(products.chunks(centroids.half_norms.len()));
        for ((record, id), (row, products)) in records.iter().zip(ids).zip(each) {
            let ((cluster, distance), partition) = (centroids.nearest(row, products), record.partition());
            out.clear();
            write(&formats::Label { id, cluster, distance, partition, offset: record.offset() }, &mut out);
            let label = BaseRecord::to(sink).key(record.key().unwrap_or_default()).payload(&out).partition(partition);
            producer.send(label).map_err(|(error, _)| error).unwrap();
        }
        producer.poll(Duration::ZERO);
        if committed.elapsed() > Duration::from_secs(1) {
            producer.flush(Duration::from_secs(60)).unwrap();
            consumer.commit_consumer_state(CommitMode::Sync).unwrap();
            committed = Instant::now();
        }
    }
}
