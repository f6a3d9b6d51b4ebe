# A server that speaks Search-R1's protocol. A token is read from APEX_RETRIEVER_TOKEN.
_target_: envs.retrieval.Http
url: http://127.0.0.1:8000/retrieve
timeout: 60  # seconds, for each try
retries: 4
backoff: 1  # seconds before the first retry; it doubles, up to 60
batch_size: 64  # queries in a request
