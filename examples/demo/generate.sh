#!/usr/bin/env bash
# Writes the demo's data and vocabulary. The tickets are synthetic: phrases written for this project, combined
# at random, and labelled by the list that their complaint came from. Some
# are also paired with the title of a help article, or answered in a chat. They show that training works,
# and say nothing about accuracy on real text.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

awk '
function draw(count) { state = (state * 16807) % 2147483647; return state % count + 1 }
function pick(list,   parts, count) { count = split(list, parts, "|"); return parts[picked = draw(count)] }
BEGIN {
  state = 17
  complaints["billing"] = "i was charged twice for the THING|the invoice for my THING shows the wrong amount|" \
    "my refund for the THING has not arrived|the price of the THING changed after i paid|" \
    "my card was declined when i ordered the THING"
  complaints["delivery"] = "my THING has not arrived|the courier left the THING at the wrong address|" \
    "tracking for my THING has not changed|the parcel with my THING was sent back twice|" \
    "i paid for express but the THING is late"
  complaints["defect"] = "the THING arrived with a crack|my THING will not turn on|" \
    "the THING stopped working after i charged it|my THING shows the wrong time|the THING gets hot and smells"
  articles["billing"] = "double charges|invoices|refunds|price changes|payment methods"
  articles["delivery"] = "lost parcels|misdelivery|following a parcel|returns to sender|delays"
  articles["defect"] = "damage in transit|no power|battery faults|setting the clock|overheating"
  print "query\tpositive" > "pairs.tsv"
  print "text\tlabel" > "train.tsv"
  print "text\tlabel" > "dev.tsv"
  while (rows < 1400) {
    label = pick("billing|delivery|defect")
    complaint = pick(complaints[label])
    split(articles[label], titles, "|")
    title = titles[picked]
    thing = pick("lamp|kettle|radio|watch|printer|camera|speaker|toaster|tablet|heater")
    sub("THING", thing, complaint)
    text = pick("|hello, |good morning, |sorry to write again, but |as i said on monday, ") complaint \
      pick(".|. please help.|. what can i do?|, and nobody answers the phone.|. this is urgent!")
    if (seen[text]++) continue
    print text "\t" label > (++rows <= 1200 ? "train.tsv" : "dev.tsv")
    if (rows <= 600) print text "\t" thing " help: " title > "pairs.tsv"
    if (rows <= 100) {
      printf "{\"messages\": [{\"role\": \"user\", \"content\": \"%s\"}, {\"role\": \"assistant\", \"content\": " \
        "\"Sorry about your %s. Our %s team will write to you today.\"}]}\n", text, thing, label > "chats.jsonl"
    }
  }
}'

{
  printf '%s\n' '[PAD]' '[UNK]' '[CLS]' '[SEP]' '[MASK]'
  tail -n +2 train.tsv | cut -f1 | grep -oE '[a-z]+|[,.?!]' | LC_ALL=C sort -u
} >model/vocab.txt
