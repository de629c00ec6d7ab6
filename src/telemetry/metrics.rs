#[derive(Default)]
pub struct Metrics;
impl Metrics {
    pub fn count_reload(&self, _ok: bool) {}
}
