# Try: tritonpipe zero-shot "The striker scored twice." --labels sports,cooking,politics
version: 1
pipelines:
  topics:
    task: zero-shot-classification
    model: facebook/bart-large-mnli                      # 1.6 GB
    candidate_labels: [billing, delivery, a faulty product]   # for a request that names none
    hypothesis_template: This message is about {}.
