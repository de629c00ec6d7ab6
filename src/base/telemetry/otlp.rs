//! With the `otlp` feature, one span for each sampled request is exported over OTLP/gRPC.

use std::collections::HashMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider};
use tonic::transport::ClientTlsConfig;

use crate::base::config::{Faults, Tracing};
use crate::base::model::Record;

const HEADERS: [&str; 2] = ["traceparent", "tracestate"];

pub struct Exporter {
    tracer: SdkTracer,
}

impl Exporter {
    /// The exporter connects only when it first has a span to send.
    pub fn new(config: &Tracing, faults: &mut Faults) -> Option<Self> {
        if !(0.0..=1.0).contains(&config.sample_ratio) {
            faults.add("tracing.sampleRatio", "must be between 0 and 1");
        }
        let mut builder = SpanExporter::builder().with_tonic().with_endpoint(&config.endpoint);
        if config.endpoint.starts_with("https://") {
            builder = builder.with_tls_config(ClientTlsConfig::new().with_native_roots());
        } else if !config.endpoint.starts_with("http://") {
            let problem = "must be a collector's https:// or http:// URL, such as http://127.0.0.1:4317";
            return faults.check("tracing.endpoint", Err(problem));
        }
        let exporter = faults.check("tracing.endpoint", builder.build())?;
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(config.sample_ratio))))
            .with_resource(Resource::builder().with_service_name("propylon").build())
            .build();
        Some(Self { tracer: provider.tracer("propylon") })
    }

    /// Starts a span and makes it the upstream's parent. The result ends it, given the verb, the
    /// request's record and the status code.
    pub fn start(&self, headers: &mut HeaderMap) -> impl FnOnce(&str, &Record, u16) + use<> {
        let propagator = TraceContextPropagator::new();
        let sent = HEADERS
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), headers.remove(name)?.to_str().ok()?.to_owned())));
        let parent = propagator.extract_with_context(&Context::new(), &sent.collect::<HashMap<_, _>>());
        let span = self.tracer.span_builder("request").with_kind(SpanKind::Server);
        let context = parent.with_span(span.start_with_context(&self.tracer, &parent));

        let mut own = HashMap::new();
        propagator.inject_context(&context, &mut own);
        let own = own.into_iter().filter(|(_, value)| !value.is_empty());
        headers.extend(own.filter_map(|(name, value)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        }));

        move |verb, record, code| {
            let span = context.span();
            let resource = record.info.get().map(|info| info.resource.clone()).unwrap_or_default();
            span.set_attributes([
                KeyValue::new("http.response.status_code", i64::from(code)),
                KeyValue::new("k8s.audit_id", record.id().to_owned()),
                KeyValue::new("k8s.verb", verb.to_owned()),
                KeyValue::new("k8s.resource", resource),
                KeyValue::new("propylon.refused", record.refusal.get().is_some()),
            ]);
            if code >= 500 {
                span.set_status(Status::error(""));
            }
            span.end();
        }
    }
}
