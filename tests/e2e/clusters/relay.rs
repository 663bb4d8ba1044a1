//! Stands between rank 0 and the other ranks, and counts the bytes. The benchmark of clusters uses it too.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread::JoinHandle;
use std::time::Duration;

/// Gives the port for so many ranks to connect to. The thread ends with the job, and gives the bytes of both ways.
pub fn start(address: &str, port_of_first: u16, ranks: usize) -> (u16, JoinHandle<u64>) {
    let (listener, first) = (TcpListener::bind((address, 0)).unwrap(), (address.to_owned(), port_of_first));
    let port = listener.local_addr().unwrap().port();
    let counter = std::thread::spawn(move || {
        let ways = listener.incoming().take(ranks).flat_map(|rank| {
            let connect =
                |_| TcpStream::connect(&first).inspect_err(|_| std::thread::sleep(Duration::from_millis(20))).ok();
            let (rank, first) = (rank.unwrap(), (0..3000).find_map(connect).expect("rank 0 listens"));
            [pass_on(&rank, &first), pass_on(&first, &rank)]
        });
        ways.collect::<Vec<_>>().into_iter().map(|way| way.join().unwrap()).sum()
    });
    (port, counter)
}

fn pass_on(from: &TcpStream, to: &TcpStream) -> JoinHandle<u64> {
    let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
    std::thread::spawn(move || {
        let (mut total, mut bytes) = (0, [0; 1 << 14]);
        to.set_nodelay(true).unwrap();
        while let Ok(count @ 1..) = std::io::Read::read(&mut from, &mut bytes) {
            std::io::Write::write_all(&mut to, &bytes[..count]).ok();
            total += count as u64;
        }
        to.shutdown(Shutdown::Write).ok();
        total
    })
}
