//! A compiler cache that machines share.

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Stdio},
};

use super::{plain, toolkit};
use crate::{processes::wait_until, *};

struct Server(Child);

impl Server {
    fn start(command: &mut Command, port: u16) -> Self {
        let server = Self(command.stdout(Stdio::null()).spawn().unwrap());
        wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
#[ignore = "needs sccache and Redis"]
fn a_second_checkout_compiles_nothing_with_sccache_and_redis() {
    let (site, redis_port) = (Site::cold(), free_port());
    let mut redis = plain(&site, "redis-server");
    let _redis = Server::start(redis.args(["--bind", "127.0.0.1", "--port", &redis_port.to_string()]), redis_port);

    // Each checkout has an empty cache and an sccache of its own, as another machine would.
    let hits_and_misses = ["first", "second"].map(|checkout| {
        let port = free_port();
        let with_sccache = |program| {
            let mut command = plain(&site, program);
            command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", site.path("home"));
            command.env("SCCACHE_REDIS_ENDPOINT", format!("redis://127.0.0.1:{redis_port}"));
            command.env("SCCACHE_SERVER_PORT", port.to_string());
            command
        };
        let mut sccache = with_sccache("sccache");
        let _sccache = Server::start(sccache.env("SCCACHE_START_SERVER", "1").env("SCCACHE_NO_DAEMON", "1"), port);

        site.write(format!("{checkout}/layers.csv"), ONE_LAYER);
        let mut build = with_sccache(TILEGEN);
        build.args(["build", "--problems", "layers.csv", "--architectures", "80", "--compiler-launcher", "sccache"]);
        build.arg("--cuda").arg(toolkit()).current_dir(site.path(checkout)).succeeds();
        fs::remove_dir_all(site.path("home/.cache/tilegen")).unwrap();

        let report = with_sccache("sccache").args(["--show-stats", "--stats-format=json"]).succeeds();
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        ["cache_hits", "cache_misses"].map(|kind| {
            let by_language = report["stats"][kind]["counts"].as_object().unwrap();
            by_language.values().map(|count| count.as_u64().unwrap()).sum::<u64>()
        })
    });
    // PTX, cubin and the registry's two files.
    assert_eq!(hits_and_misses, [[0, 4], [4, 0]]);
    assert_same(&files(&site.path("first/emitted")), &files(&site.path("second/emitted")));
}
