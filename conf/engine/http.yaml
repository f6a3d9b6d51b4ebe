_target_: apex.models.HttpEngine
url: ???  # such as http://HOST:8000/v1
model: ???  # the server's name for it
concurrency: 8  # requests under way at once, from each process that uses it
timeout: 120  # seconds for each try
retries: 6  # after a timeout, 429 or 5xx
backoff: 1  # seconds before the first retry; the wait then doubles
key_variable: APEX_ENGINE_KEY  # the environment variable that holds the key
reasoning_tokens: 4096  # for a model that reasons, on top of its answer's
request: {}  # further fields of each request; null takes one out
