// What the admin API answers, as far as the overview reads it. Only the type checker uses this.

declare const Chart: typeof import("chart.js").Chart;

declare namespace Wire {
  type Figure = number | null;
  type Stats = { count: number; mean: number; p50: number; p90: number; p99: number } | null;

  interface About {
    live: boolean;
    draining: boolean;
    starting: boolean;
    now_s: number;
    listen: string | null;
    instance: string | null;
    files: string[];
    data_dir: string | null;
    explain_cache: boolean;
    join_engine_spans: boolean;
    capture_content: boolean;
    max_recent_requests: number;
    requests: number;
    changes: number;
    first_s: Figure;
    last_s: Figure;
    dated_ahead: boolean;
    omitted: string[];
    cached_tokens_flags: Record<string, string>;
  }

  type EngineState = "starting" | "serving" | "silent" | "hung" | "down";

  interface Engine {
    kind: string | null;
    version: string | null;
    state: EngineState;
    since_s: number;
  }

  interface Trouble {
    cause: string;
    variant: string | null;
    text: string;
    instance: string | null;
    requests: number;
    harmed_answers: boolean;
    seconds: Figure;
    start_s: Figure;
    end_s: Figure;
    evidence: string[];
    inferred: boolean;
    cure: Cure | null;
  }

  interface Report {
    verdict: "ok" | "trouble" | "unknown";
    requests: number;
    engines: { kind: string | null }[];
    causes: Trouble[];
    cannot_tell: string[];
    warnings?: string[];
  }

  type Setting = string | number | boolean | null;

  interface Run {
    id: string;
    instance: string | null;
    start_s: number;
    end_s: Figure;
    started_by_tracecar: boolean;
    ending: string | null;
    exit_status: Figure;
    limits: { slots: Figure };
    previous_ending: string | null;
    since_previous: {
      changes: Record<string, [Setting, Setting]>;
      hidden: string[];
      has_settings: boolean;
    } | null;
  }

  interface Load {
    model: string | null;
    run_id: string;
    start_s: number;
    seconds: Figure;
  }

  interface Events {
    runs: Run[];
    spells: { state: EngineState; instance: string | null; start_s: number; end_s: number }[];
    loads: Load[];
  }

  interface Change {
    setting: string;
    value: string | null;
    was: string | null;
  }

  interface Cure {
    where: "engine" | "client" | "host" | "tracecar";
    text: string;
    cost: string | null;
    in_request: boolean;
    changes: Change[];
  }

  interface Cause {
    count: number;
    missed_tokens: Figure;
    estimated_s: Figure;
    at: string | null;
    advice: string;
  }

  interface Summary {
    warnings?: string[];
    request_count: number;
    success_count: number;
    error_count: number;
    cancelled_count: number;
    requests_per_s: Figure;
    output_tokens_per_s: Figure;
    total_output_tokens: Figure;
    total_input_tokens: Figure;
    total_missed_tokens: Figure;
    max_concurrency: Figure;
    prefix_cache_hit_ratio: Figure;
    cache_misses: Record<string, Cause>;
    latency_stats_s: Stats;
    ttft_stats_s: Stats;
    tpot_stats_s: Stats;
    queue_stats_s: Stats;
    prefill_stats_s: Stats;
    decode_stats_s: Stats;
    slo?: { met: number; missed: number; met_ratio: Figure };
    slo_verdict?: "met" | "missed" | "unknown";
    slo_bounds?: Record<string, Figure>;
  }

  interface Group extends Summary {
    name: string | null;
    latency_turns_up?: boolean;
    highest_meeting_slo?: boolean;
    slo_limit_reached?: boolean;
  }

  interface Groups {
    group_count: number;
    groups: Group[];
    slowest?: (Group & { slower: Slower }) | null;
  }

  interface Slower {
    figure: string;
    p50_s: number;
    usual_p50_s: number;
    instance: string | null;
    model: string | null;
    route: string | null;
  }

  interface Period extends Summary {
    start_s: number;
    running: Figure;
    waiting: Figure;
    kv_usage: Figure;
    preemptions: Figure;
    period: { generated_tokens_per_s: Figure; mean_in_flight: Figure };
  }

  interface Series {
    every_s: number;
    series: Period[];
  }

  interface Identity {
    request_id: string;
    trace_id: string;
    span_id: string;
    trace_timestamp_s: number;
    route: string | null;
    model: string | null;
    caller: string | null;
    session_id: string | null;
    client: string | null;
    agent_id: string | null;
  }

  interface Attempt extends Identity {
    phase: string;
    age_s: number;
    phase_age_s: Figure;
    silent_s: Figure;
    blocked_s: Figure;
  }

  interface Finished extends Identity {
    outcome: string;
    status: Figure;
    latency_s: Figure;
    ttft_s: Figure;
    tpot_s: Figure;
    queue_s: Figure;
    prefill_s: Figure;
    decode_s: Figure;
    decode_source: string | null;
    prompt_truncated: boolean | null;
    max_stall_s: Figure;
    load_s: Figure;
    client_blocked_s: Figure;
    input_length: Figure;
    cached_tokens: Figure;
    output_length: Figure;
    missed_tokens: Figure;
    timeline?: { name: string; source: string; start_s: number; end_s: number }[];
  }
}
