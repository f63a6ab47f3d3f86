# Multi-step requests for benchmarks/services.py. They are model-written and model-labelled.
# `calls` are the expected writes, each with the arguments that matter. `answer` must occur in the reply.
gitea:
  - query: Close the issue about the checkout button.
    calls: [{name: issueEditIssue, args: {index: 2, state: closed}}]
  - query: Comment "Fixed in 2.1" on the issue about slow search.
    calls: [{name: issueCreateComment, args: {index: 4, body: Fixed in 2.1}}]
  - query: Reopen the closed issue about invoices.
    calls: [{name: issueEditIssue, args: {index: 5, state: open}}]
  - query: Rename the dark mode issue to "Add a dark theme".
    calls: [{name: issueEditIssue, args: {index: 3, title: Add a dark theme}}]
  - query: Close every open issue that has the duplicate label.
    calls: [{name: issueEditIssue, args: {index: 6, state: closed}}, {name: issueEditIssue, args: {index: 7, state: closed}}]
  - query: What did people say in the comments of the password reset issue?
    answer: spam
  - query: Delete the wontfix label.
    calls: [{name: issueDeleteLabel, args: {}}]
  - query: Schließe das Issue zum Thema "slow search".
    calls: [{name: issueEditIssue, args: {index: 4, state: closed}}]
git:
  - query: Which file did the commit about the tax rate change?
    answer: tax.py
  - query: Stage the file that I modified.
    calls: [{name: git_add, args: {files: [cart.py]}}]
  - query: Commit my modified file with the message "Round totals".
    calls: [{name: git_add, args: {}}, {name: git_commit, args: {message: Round totals}}]
  - query: Switch to the branch that is about coupons.
    calls: [{name: git_checkout, args: {branch_name: feature/coupon-codes}}]
  - query: Create a branch called hotfix and switch to it.
    calls: [{name: git_create_branch, args: {branch_name: hotfix}}, {name: git_checkout, args: {branch_name: hotfix}}]
  - query: What value did the latest commit give to RATE?
    answer: "0.21"
filesystem:
  - query: What does the file about the budget say the total is?
    answer: "4200"
  - query: Move the only CSV file in inbox to the archive directory.
    calls: [{name: move_file, args: {destination: archive/contacts.csv}}]
  - query: Who attended, according to the meeting notes?
    answer: Ingrid
  - query: Create a directory called drafts, and write "Hello" to hello.txt in it.
    calls: [{name: create_directory, args: {path: drafts}}, {name: write_file, args: {path: drafts/hello.txt}}]
  - query: How many bytes does the file in the archive directory have?
    answer: "11"
  - query: ¿Qué puerto aparece en el archivo de configuración?
    answer: "8123"
