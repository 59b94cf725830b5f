//! Readers written for the one shape that each workload has, and the two ways to write a label.

use rmp::{decode, encode};
use serde::Deserialize;

/// Appends the event's numbers to the rows, and returns its id.
pub type Read = for<'a> fn(&'a [u8], &mut Vec<f32>) -> &'a [u8];
pub type Write = fn(&Label, &mut Vec<u8>);

pub struct Label<'a> {
    pub id: &'a [u8],
    pub cluster: usize,
    pub distance: f32,
    pub partition: i32,
    pub offset: i64,
}

/// The topic's name ends in its encoding.
pub fn of_topic(topic: &str) -> (Read, Write) {
    match topic.rsplit('-').next() {
        Some("json") => (read_json, write_json),
        Some("cdc") => (read_cdc, write_json),
        Some("avro") => (read_avro, write_msgpack),
        Some("protobuf") => (read_protobuf, write_msgpack),
        _ => (read_msgpack, write_msgpack),
    }
}

fn take<'a>(rest: &mut &'a [u8], size: usize) -> &'a [u8] {
    let (taken, left) = rest.split_at(size);
    *rest = left;
    taken
}

fn varint(rest: &mut &[u8]) -> usize {
    let size = rest.iter().position(|byte| *byte < 0x80).unwrap() + 1;
    take(rest, size).iter().rev().fold(0, |number, byte| number << 7 | (byte & 0x7f) as usize)
}

fn doubles(bytes: &[u8], rows: &mut Vec<f32>) {
    rows.extend(bytes.chunks_exact(8).map(|item| f64::from_le_bytes(item.try_into().unwrap()) as f32));
}

fn read_avro<'a>(value: &'a [u8], rows: &mut Vec<f32>) -> &'a [u8] {
    let rest = &mut &value[5..];
    let size = varint(rest) / 2;
    let id = take(rest, size);
    let count = varint(rest) / 2;
    doubles(take(rest, 8 * count), rows);
    id
}

fn read_protobuf<'a>(value: &'a [u8], rows: &mut Vec<f32>) -> &'a [u8] {
    let (rest, mut id) = (&mut &value[6..], &value[..0]);
    while !rest.is_empty() {
        let (number, size) = (varint(rest) >> 3, varint(rest));
        match number {
            1 => id = take(rest, size),
            _ => doubles(take(rest, size), rows),
        }
    }
    id
}

fn msgpack_text<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let size = decode::read_str_len(rest).unwrap();
    take(rest, size as usize)
}

fn read_msgpack<'a>(value: &'a [u8], rows: &mut Vec<f32>) -> &'a [u8] {
    let (rest, mut id) = (&mut &value[..], &value[..0]);
    for _ in 0..decode::read_map_len(rest).unwrap() {
        if msgpack_text(rest) == b"id" {
            id = msgpack_text(rest);
            continue;
        }
        let count = decode::read_array_len(rest).unwrap() as usize;
        if rest[0] == rmp::Marker::F32.to_u8() {
            let items = take(rest, 5 * count).chunks_exact(5);
            rows.extend(items.map(|item| f32::from_be_bytes(item[1..].try_into().unwrap())));
        } else {
            let items = take(rest, 9 * count).chunks_exact(9);
            rows.extend(items.map(|item| f64::from_be_bytes(item[1..].try_into().unwrap()) as f32));
        }
    }
    id
}

fn read_json<'a>(value: &'a [u8], rows: &mut Vec<f32>) -> &'a [u8] {
    #[derive(Deserialize)]
    struct Event<'a> {
        id: &'a str,
        features: [f32; 16],
    }
    let event: Event = sonic_rs::from_slice(value).unwrap();
    rows.extend(event.features);
    event.id.as_bytes()
}

macro_rules! cdc_reader {
    ($($column:ident)*) => {
        fn read_cdc<'a>(value: &'a [u8], rows: &mut Vec<f32>) -> &'a [u8] {
            #[derive(Deserialize)]
            struct Row<'a> {
                id: &'a str,
                $($column: f32,)*
            }
            #[derive(Deserialize)]
            struct Change<'a> {
                #[serde(borrow)]
                after: Row<'a>,
            }
            let row = sonic_rs::from_slice::<Change>(value).unwrap().after;
            rows.extend([$(row.$column),*]);
            row.id.as_bytes()
        }
    };
}
cdc_reader!(
    feature_0 feature_1 feature_2 feature_3 feature_4 feature_5 feature_6 feature_7
    feature_8 feature_9 feature_10 feature_11 feature_12 feature_13 feature_14 feature_15
);

fn write_msgpack(label: &Label, out: &mut Vec<u8>) {
    out.extend(b"\x87\xa2id");
    encode::write_str_len(out, label.id.len() as u32).unwrap();
    out.extend(label.id);
    out.extend(b"\xa7cluster");
    encode::write_uint(out, label.cluster as u64).unwrap();
    out.extend(b"\xa8distance");
    encode::write_f32(out, label.distance).unwrap();
    out.extend(b"\xa7outlier\xc2\xa5model\x01\xa9partition");
    encode::write_sint(out, label.partition.into()).unwrap();
    out.extend(b"\xa6offset");
    encode::write_sint(out, label.offset).unwrap();
}

fn write_json(label: &Label, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    out.extend(b"{\"id\":\"");
    out.extend(label.id);
    out.extend(b"\",\"cluster\":");
    out.extend(digits.format(label.cluster).as_bytes());
    out.extend(b",\"distance\":");
    out.extend(ryu::Buffer::new().format(label.distance).as_bytes());
    out.extend(b",\"outlier\":false,\"model\":1,\"partition\":");
    out.extend(digits.format(label.partition).as_bytes());
    out.extend(b",\"offset\":");
    out.extend(digits.format(label.offset).as_bytes());
    out.push(b'}');
}
